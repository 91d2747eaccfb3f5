-- A record is the hash that tells how a job, or a batch, is doing.
--
-- While its job is in the queue it is open: it has no TTL, and is in the queue's `open`, scored by
-- when an audit should look for the job. `counters` has `audit_at` for as long as any is open.
local record_key, open_key, ended_key, counters_key = import('keys')
local now = import('clock')

local AUDIT_AFTER_MS = 20000
local UNDER_WAY = {pending = true, running = true}
-- Redis takes about as long to print a number as to run a command, so these are printed once.
local record_time, audit_time = string.format('%d', now), string.format('%d', now + AUDIT_AFTER_MS)

-- Guarantee: It only reads, and never raises.
-- Inputs:
--   id: a job's or a batch's
-- Result: a table of its `id` and the fields that scripts go by, or nil if there is no record
local function read_record(id)
  local found = redis.pcall(
    'HMGET', record_key(id), 'state', 'queue', 'keep', 'attempts', 'batch', 'cancel')
  return found[1] and {
    id = id, state = found[1], queue = found[2], keep = found[3], attempts = found[4],
    batch = found[5], cancel = found[6],
  } or nil
end

-- Guarantee: The records are open, and an audit will look for their jobs if nothing else is heard.
-- Inputs:
--   queue: its name
--   ids: a list; at least one
--   delay: seconds for which no worker will take them
-- Result: none
local function open_records(queue, ids, delay)
  local due, scored = audit_time, {}
  if delay > 0 then due = string.format('%d', math.min(audit_time + delay * 1000, 1e14)) end
  for index = 1, #ids do scored[2 * index - 1], scored[2 * index] = due, ids[index] end
  redis.call('HSETNX', counters_key(queue), 'audit_at', audit_time)
  redis.call('ZADD', open_key(queue), unpack(scored))
end

-- Guarantee: With its last open record, the queue loses every trace of them. It never raises.
-- Inputs:
--   queue: its name
--   ids: a list; at least one
-- Result: none
local function close_records(queue, ids)
  redis.pcall('ZREM', open_key(queue), unpack(ids))
  if redis.call('EXISTS', open_key(queue)) == 0 then
    redis.pcall('HDEL', counters_key(queue), 'audit_at')
  end
end

-- Guarantee: The record says that its job is pending. The caller opens it.
-- Inputs:
--   id: the job's
--   queue: its name
--   name: its handler's
--   keep: seconds for which the record outlives the job, as text
--   more: further fields and their values, by turns
-- Result: none
local function create_record(id, queue, name, keep, more)
  redis.call('HSET', record_key(id), 'state', 'pending', 'queue', queue, 'job', name,
    'keep', keep, 'pushed_at', record_time, unpack(more))
end

-- Guarantee: Whoever waits for these records is woken. If nobody does, it takes one command.
-- Inputs:
--   ids: a list of those that have ended; at least one
-- Result: none
local function wake_waiters(ids)
  local streams = {}
  for index = 1, #ids do
    local id = ids[index]
    streams[index] = ended_key(id)
  end
  if redis.call('EXISTS', unpack(streams)) == 0 then return end
  for index = 1, #ids do
    -- A waiter makes the stream. It is left for a moment, for one that has yet to start reading it.
    if redis.pcall('XADD', streams[index], 'NOMKSTREAM', '*', 'ended', '') then
      redis.call('PEXPIRE', streams[index], '1000')
    end
  end
end

export(AUDIT_AFTER_MS, UNDER_WAY, record_time, audit_time, read_record, open_records, close_records)
export(create_record, wake_waiters)
