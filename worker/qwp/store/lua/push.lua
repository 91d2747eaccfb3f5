#!lua
-- Push new jobs to one queue.
--
-- Guarantee: A call that is sent again pushes nothing, and gets the first answer. This script lacks
--   allow-oom, so a full Redis refuses it before it has written anything.
-- Inputs:
--   queue: its name
--   sender, call: as lib/receipts.lua takes them
--   delay: seconds to spend in `delayed`, or 0
--   unique_key: optional; push nothing if a job with this key is waiting
--   bodies: the jobs
-- Result: the id of the waiting job that has the same unique_key, or ''

local pending_key, unique_jobs_key, queues_key = import('keys')
local APPEND = import('lists')
local mark_active = import('queues')
local once = import('receipts')
local request = import('request')
local still_waits = import('still_waits')
local schedule = import('waiting')

local queue, first = request.queue, ARGV[3]

return once(function()
  local duplicate = request.unique_key
    and redis.call('HGET', unique_jobs_key(queue), request.unique_key)
  if duplicate and still_waits(queue, duplicate) then
    -- Our producers write the id just after the key, so the payload need not be parsed.
    return string.match(duplicate, '","id":"(%x+)"') or cjson.decode(duplicate).id
  end
  redis.call('SADD', queues_key, queue)
  if request.delay > 0 then
    for index = 3, #ARGV do schedule(queue, ARGV[index], request.delay) end
  else
    redis.call(APPEND, pending_key(queue), unpack(ARGV, 3))
    mark_active(queue)
  end
  if request.unique_key then
    redis.call('HSET', unique_jobs_key(queue), request.unique_key, first)
  end
  return ''
end)
