#!lua flags=allow-oom
-- Read neighbouring entries of one of a queue's lists, or of `delayed`.
--
-- Guarantee: It writes nothing. It stops at the byte budget, but reads one entry if there is any.
-- Inputs:
--   queue: its name
--   kind: 'pending', 'processing', 'failed', 'exhausted' or 'delayed'
--   start: the first position wanted; a position is how many entries are older, or due sooner
--   stop: the position after the last one wanted
--   limit: how many entries to read at most
--   backwards: whether to begin at `stop` instead of `start`
-- Result: {the position of the first entry that was read, the entries, their scores in `delayed`}

local pending_key, processing_key, failed_key, exhausted_key, delayed_key = import('keys')
local BYTE_BUDGET = import('budget')
local from_oldest = import('lists')
local request = import('request')

local queue, is_list = request.queue, request.kind ~= 'delayed'
local key = ({
  pending = pending_key(queue), processing = processing_key(queue), failed = failed_key(queue),
  exhausted = exhausted_key(queue), delayed = delayed_key(queue),
})[request.kind]

local length = redis.call(is_list and 'LLEN' or 'ZCARD', key)
local first, last, step = request.start, math.min(request.stop, length) - 1, 1
if request.backwards then first, last, step = last, first, -1 end

-- An entry's size is unknown until it has been read, so a range could be of any size.
local entries, scores, bytes_left = {}, {}, BYTE_BUDGET
for position = first, last, step do
  local entry, score
  if is_list then
    entry = redis.call('LINDEX', key, from_oldest(position))
    -- Redis walks there from the nearer end. Each entry that it passes counts as a byte, which
    -- keeps a call short in the middle of a very long list.
    bytes_left = bytes_left - math.min(position, length - position)
  else
    entry, score = unpack(redis.call('ZRANGE', key, position, position, 'WITHSCORES'))
  end
  entries[#entries + 1], scores[#scores + 1] = entry, score
  bytes_left = bytes_left - #entry
  -- The next entry is likely to be as large as this one, so stop if that would not fit.
  if bytes_left < #entry or #entries == request.limit then break end
end
return {first, entries, scores}
