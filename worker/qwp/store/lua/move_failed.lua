#!lua flags=allow-oom
-- Take entries out of failed or exhausted: to retry, to exhaust or to delete them.
-- request: queue, kind, moves ({position, action, delay}, oldest first)
-- bodies: for each move, the entry as it was read and the entry to write
-- returns: how many were still there to move
-- include request
-- include waiting
-- include endings
local queue = request.queue
local list = request.kind == 'failed' and failed_key(queue) or exhausted_key(queue)
local TOMBSTONE = 'qwp:moved:' .. now
local moved, shift = 0, 0

-- Entries leave from the old end, so one that is not where it was read is nearer that end.
local function locate(position, entry)
  local index = from_oldest(math.max(position - shift, 0))
  if redis.call('LINDEX', list, index) == entry then return index end
  index = redis.call('LPOS', list, entry, 'RANK', -TO_OLDER, 'MAXLEN', position + 1)
  if index then
    shift = position - (TO_OLDER == 1 and redis.call('LLEN', list) - 1 - index or index)
  end
  return index
end

local function move(position, action, delay, entry, body)
  local index = locate(position, entry)
  if not index then return end
  if action == 'retry' then
    schedule(queue, body, delay)
  else
    end_jobs(queue, action == 'exhaust' and 'exhausted' or 'deleted', {entry})
  end
  redis.call('LSET', list, index, TOMBSTONE)
  moved = moved + 1
end

local ok, failure = pcall(function()
  for number, each in ipairs(request.moves) do
    move(each[1], each[2], each[3], ARGV[2 * number + 1], ARGV[2 * number + 2])
  end
end)
-- One pass removes them all, where an LREM for each would walk the list each time.
if moved > 0 then redis.call('LREM', list, -TO_OLDER * moved, TOMBSTONE) end
if not ok then error(failure) end
return moved
