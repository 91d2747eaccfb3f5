-- The records of jobs that are being pushed.
local record_key, batches_key = import('keys')
local end_batch = import('batches')
local identify = import('followed')
local APPEND = import('lists')
local record_time, open_records, close_records, create_record = import('records')

local PUSH_PAUSE = 40 -- seconds; with AUDIT_AFTER_MS, a producer may be silent for a minute

-- Guarantee: The batch ends even if the rest of its members never come.
-- Inputs:
--   queue: its name
--   records: a qwp.records.NewRecords that has a `batch`
--   count: how many members have just been queued
--   then_body: with the first members, the `then` job, if there is one
-- Result: none
local function add_to_batch(queue, records, count, then_body)
  local batch = records.batch
  local id, total = batch.id, string.format('%d', batch.total)
  if batch.first == 0 then
    create_record(id, queue, records.job, records.keep, {'total', total, 'left', total,
      'succeeded', '0', 'failed', '0', 'cancelled', '0', 'unknown', '0'})
    redis.pcall('ZADD', batches_key(queue), record_time, id)
  end
  if then_body then
    redis.call('HSET', record_key(id), 'then_queue', batch.then_queue, 'then_job', batch.then_job,
      'then_body', then_body, 'append', APPEND)
  end
  if redis.call('HINCRBY', record_key(id), 'pushed', count) < batch.total then
    return open_records(queue, {id}, PUSH_PAUSE)
  end
  if batch.first > 0 then close_records(queue, {id}) end
  if batch.total == 0 then end_batch(id) end
end

-- Guarantee: If a key is broken, it raises before any job is queued.
-- Inputs:
--   queue: its name
--   records: a qwp.records.NewRecords
--   jobs: a list of their bytes
--   delay: seconds that they spend in `delayed`
--   push: the function that queues them
--   then_body: as for add_to_batch
-- Result: false if their batch takes no more members; then nothing is written
local function push_with_records(queue, records, jobs, delay, push, then_body)
  local batch, ids, more = records.batch, {}, {}
  if batch then
    local pushed = tonumber(redis.call('HGET', record_key(batch.id), 'pushed')) or 0
    if pushed ~= batch.first then return false end
    more = {'batch', batch.id}
  elseif records.details then
    more = {'details', records.details}
  end
  for index = 1, #jobs do ids[index] = identify(jobs[index]) end
  if #jobs > 0 then
    open_records(queue, ids, delay)
    local ok, failure = pcall(push)
    if not ok then
      close_records(queue, ids)
      error(failure)
    end
  end
  for index = 1, #ids do create_record(ids[index], queue, records.job, records.keep, more) end
  if batch then add_to_batch(queue, records, #jobs, then_body) end
  return true
end

export(push_with_records)
