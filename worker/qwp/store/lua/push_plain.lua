#!lua
-- Push new jobs that have no delay, unique_key or record. It takes Redis a third less time than
-- push.lua, whose other work it leaves out.
--
-- Guarantee: A call that is sent again pushes nothing. This script lacks allow-oom, so a full Redis
--   refuses it before it has written anything.
-- Inputs:
--   queue: its name. The request is MessagePack values in a row.
--   sender: as lib/receipts.lua takes it
--   call: likewise, but as text
--   announced: whether this sender has lately marked the queue as known and active
--   bodies: the jobs
-- Result: ''

local pending_key, sender_key, queues_key = import('keys')
local APPEND = import('lists')

local queue, sender, call, announced = cmsgpack.unpack(ARGV[2])
local receipt = sender_key(sender)
if not announced then redis.call('SADD', queues_key, queue) end

-- One command reads the last receipt and writes the next. A call that pushes nothing undoes that.
local previous = redis.call('SET', receipt, call .. ' ', 'EX', '300', 'GET') or '0 '
local is_new = call - string.match(previous, '%d+') > 0
local length = is_new and redis.pcall(APPEND, pending_key(queue), unpack(ARGV, 3))
if type(length) ~= 'number' then
  redis.call('SET', receipt, previous, 'KEEPTTL')
  return length or '' -- the error, if there was one
end

-- Workers go on looking at a queue for as long as it has jobs.
local was_empty = length == #ARGV - 2
if was_empty and announced then redis.call('SADD', queues_key, queue) end
if was_empty or not announced then
  local mark_active = import('queues')
  mark_active(queue)
end
return ''
