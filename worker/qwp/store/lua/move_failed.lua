#!lua flags=allow-oom
-- Take entries out of `failed` or `exhausted`: to retry, to exhaust or to delete them.
--
-- Guarantee: An entry moves only if it is still in the list, so two callers cannot both move it. If
--   a destination cannot be written, that entry and the later ones stay. It stops early if
--   looking for entries that have shifted uses up the byte budget.
-- Inputs:
--   queue: its name
--   sender, call: as lib/receipts.lua takes them
--   kind: the list, 'failed' or 'exhausted'
--   moves: a list of {position, action, delay}, oldest first
--     position: how many entries were older when it was read
--     action: 'retry', 'exhaust' or 'delete'
--     delay: for a retry, in seconds
--   bodies: two for each move: the entry as it was read, and for a retry the job to write
-- Result: JSON: [how many entries were moved, how many of the moves were tried]

local failed_key, exhausted_key = import('keys')
local BYTE_BUDGET = import('budget')
local now = import('clock')
local end_jobs = import('endings')
local TO_OLDER = import('lists')
local from_oldest = import('positions')
local KEEP_RESULT_MARK = import('mark')
local once = import('receipts')
local request = import('request')
local note_tick_ending = import('tick_endings')
local enqueue_after = import('waiting')

local queue = request.queue
local list = request.kind == 'failed' and failed_key(queue) or exhausted_key(queue)
local TOMBSTONE = 'qwp:moved:' .. now
local SEARCH_COST = 16 -- passing an entry in a search takes about as long as reading so many bytes
local moved, tried, shift, bytes_left = 0, 0, 0, BYTE_BUDGET

-- Others may have removed older entries since this one was read, which brings it nearer the old
-- end. `shift` remembers by how much, so that the following entries are found without a search.
local function locate(position, entry)
  local index = from_oldest(math.max(position - shift, 0))
  local found = redis.call('LINDEX', list, index)
  if found == entry then return index end
  bytes_left = bytes_left - #(found or '') - SEARCH_COST * position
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
    enqueue_after(queue, body, delay)
    note_tick_ending('', body)
    if string.find(body, KEEP_RESULT_MARK, 1, true) then
      local ensure_record = import('record_moves')
      pcall(ensure_record, queue, body, delay, false)
    end
  else
    end_jobs(queue, action == 'exhaust' and 'exhausted' or 'deleted', {entry}, false)
  end
  redis.call('LSET', list, index, TOMBSTONE)
  moved = moved + 1
end

return once(function()
  local ok, failure = pcall(function()
    for number, each in ipairs(request.moves) do
      move(each[1], each[2], each[3], ARGV[2 * number + 1], ARGV[2 * number + 2])
      tried = number
      if bytes_left <= 0 then break end
    end
  end)
  -- An LREM for each entry would walk the list each time, so moved entries were overwritten with a
  -- tombstone, and one LREM removes them all.
  if moved > 0 then redis.call('LREM', list, -TO_OLDER * moved, TOMBSTONE) end
  if not ok then error(failure) end
  return cjson.encode({moved, tried})
end)
