-- A batch's record counts its members' endings, and holds the `then` job until `left` is 0.
--
-- A batch is in `open` only while it may need an audit: until all its members are pushed, and while
-- its `then` job cannot be queued.
local record_key, batches_key, pending_key, queues_key = import('keys')
local with_field = import('followed')
local now = import('clock')
local UNDER_WAY, record_time, open_records, close_records = import('records')
local create_record, wake_waiters = import('records')
local enqueue = import('waiting')

-- Guarantee: It only reads.
-- Inputs:
--   id: the batch's
-- Result: its record's fields; none if it has expired
local function read_batch(id)
  local flat, batch = redis.call('HGETALL', record_key(id)), {}
  for index = 1, #flat, 2 do batch[flat[index]] = flat[index + 1] end
  return batch
end

-- Guarantee: It only computes.
-- Inputs:
--   batch: as read_batch gives it, with every member counted
-- Result: its final state
local function state_of_batch(batch)
  if batch.succeeded == batch.total then return 'succeeded' end
  if not batch.cancel and batch.failed + batch.unknown > 0 then return 'failed' end
  return 'cancelled'
end

-- Guarantee: If its queue is broken, nothing is written.
-- Inputs:
--   id: the batch's
--   batch: as read_batch gives it
--   state: its final one
-- Result: whether the `then` job is queued
local function queue_then(id, batch, state)
  local queue = batch.then_queue
  if type(redis.pcall('LLEN', pending_key(queue))) ~= 'number' then return false end
  local counts = string.format(
    '"batch":{"id":"%s","state":"%s","total":%s,"succeeded":%s,"failed":%s,"cancelled":%s,'
      .. '"unknown":%s}',
    id, state, batch.total, batch.succeeded, batch.failed, batch.cancelled, batch.unknown)
  -- Its first command queues the job. Whatever fails after that must not get it queued again.
  pcall(function()
    enqueue(queue, with_field(batch.then_body, counts), batch.append, now)
    open_records(queue, {id .. '-then'}, 0)
    create_record(id .. '-then', queue, batch.then_job, batch.keep, {})
    redis.call('SADD', queues_key, queue)
  end)
  return true
end

-- Guarantee: A batch that has no member left ends, and its `then` job is queued, once.
-- Inputs:
--   id: the batch's
-- Result: none
local function end_batch(id)
  local batch = read_batch(id)
  if not UNDER_WAY[batch.state] or batch.left ~= '0' then return end
  local queue, state = batch.queue, state_of_batch(batch)
  if batch.then_body and not queue_then(id, batch, state) then
    local problem = 'its `then` job waits for the queue ' .. batch.then_queue .. ' to be mended'
    redis.call('HSET', record_key(id), 'message', problem)
    return open_records(queue, {id}, 0)
  end
  redis.call('HSET', record_key(id), 'state', state, 'ended_at', record_time)
  wake_waiters({id})
  redis.call('HDEL', record_key(id), 'then_body', 'message')
  redis.call('EXPIRE', record_key(id), batch.keep)
  redis.pcall('ZREM', batches_key(queue), id)
  close_records(queue, {id})
end

-- Guarantee: The counts of a batch that has ended do not change.
-- Inputs:
--   id: the batch's
--   state: the one in which members have ended
--   members: how many; negative for those that run again after all
-- Result: none
local function count_members(id, state, members)
  if not UNDER_WAY[redis.call('HGET', record_key(id), 'state')] then return end
  redis.call('HINCRBY', record_key(id), state, string.format('%d', members))
  if redis.call('HINCRBY', record_key(id), 'left', string.format('%d', -members)) == 0 then
    end_batch(id)
  end
end

export(count_members, end_batch)
