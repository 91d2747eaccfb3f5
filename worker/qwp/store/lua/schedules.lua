#!lua flags=allow-oom
-- Read some schedules: those that are named, or else a few whose tick is due.
--
-- Guarantee: It writes nothing. A schedule is at most 64 KiB, so the count bounds the bytes. It
--   searches queues only for named schedules, and stops doing so after MAX_SEARCHED entries.
-- Inputs:
--   ids: optional; the schedules to read
--   skip: without ids, how many due ones to pass over
--   limit: without ids, how many to read
-- Result: {now in Unix ms, the first tick after now or '', row...}. A row is {id, next tick,
--   whether its last job still waits, the fields and values of its hash...}

local schedule_key, ticks_key, unique_jobs_key, pending_key = import('keys')
local now = import('clock')
local request = import('request')

local MAX_SEARCHED = 500000
local searched = 0

-- PHP takes a job without freeing its unique_key, so only a search can tell that it has gone.
local function job_waits(queue, unique)
  if not unique then return false end
  if not request.ids or searched >= MAX_SEARCHED then
    return redis.call('HEXISTS', unique_jobs_key(queue), unique) == 1
  end
  local job = redis.call('HGET', unique_jobs_key(queue), unique)
  if not job then return false end
  local still_waits = import('still_waits')
  searched = searched + redis.call('LLEN', pending_key(queue))
  return still_waits(queue, job)
end

local second = math.floor(now / 1000)
local upcoming = redis.call(
  'ZRANGE', ticks_key, '(' .. second, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
local result = {now, upcoming[2] or ''}
local ids = request.ids
  or redis.call('ZRANGE', ticks_key, 0, second, 'BYSCORE', 'LIMIT', request.skip, request.limit)
for _, id in ipairs(ids) do
  local key, tick = schedule_key(id), redis.call('ZSCORE', ticks_key, id)
  local queue, unique = unpack(redis.call('HMGET', key, 'queue', 'unique'))
  if tick and queue then
    local readable, found = pcall(job_waits, queue, unique)
    local waits = readable and found
    result[#result + 1] = {id, tick, waits and 1 or 0, unpack(redis.call('HGETALL', key))}
  end
end
return result
