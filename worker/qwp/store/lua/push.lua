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
--   records: optional; a qwp.records.NewRecords, if the jobs are followed
--   bodies: the jobs; and last, with a batch's first members, its `then` job
-- Result: the id of the waiting job that has the same unique_key; 'given up' if the batch has been;
--   or ''

local pending_key, unique_jobs_key, queues_key, record_key = import('keys')
local APPEND = import('lists')
local KEEP_RESULT_MARK = import('mark')
local mark_active = import('queues')
local once = import('receipts')
local request = import('request')
local still_waits = import('still_waits')
local enqueue_after = import('waiting')

local queue, records, last = request.queue, request.records, #ARGV

local function push()
  redis.call('SADD', queues_key, queue)
  if request.delay > 0 then
    for index = 3, last do enqueue_after(queue, ARGV[index], request.delay) end
  else
    redis.call(APPEND, pending_key(queue), unpack(ARGV, 3, last))
    mark_active(queue)
  end
  if request.unique_key then
    redis.call('HSET', unique_jobs_key(queue), request.unique_key, ARGV[3])
  end
end

return once(function()
  local duplicate = request.unique_key
    and redis.call('HGET', unique_jobs_key(queue), request.unique_key)
  if duplicate and still_waits(queue, duplicate) then
    -- Our producers write the id just after the key, so the payload need not be parsed.
    local id = string.match(duplicate, '","id":"(%x+)"') or cjson.decode(duplicate).id
    local followed = string.find(duplicate, KEEP_RESULT_MARK, 1, true)
    if not (followed and redis.call('HGET', record_key(id), 'cancel')) then return id end
  end
  if not records then return push() or '' end
  local push_with_records = import('new_records')
  local then_body = records.batch and records.batch.then_queue and ARGV[last]
  if then_body then last = last - 1 end
  local jobs = {unpack(ARGV, 3, last)}
  local pushed = push_with_records(queue, records, jobs, request.delay, push, then_body)
  return pushed and '' or 'given up'
end)
