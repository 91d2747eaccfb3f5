-- The commonest exchange: one job has succeeded, and the next takes its slot.
--
-- At concurrency 1 a backlog is nothing else, and this takes Redis a quarter less time than the
-- rest of exchange.lua. Much of that comes from making fewer functions, so the lease and the token
-- are spelt out here. tests/store/test_next_job.py checks that the two ways agree.
local pending_key, processing_key, owners_key, runnable_since_key, held_key = import('keys')
local worker_key, leases_key, paused_key, standby_key = import('keys')

-- Guarantee: Either it does all that exchange.lua would, or it changes nothing.
-- Inputs:
--   worker: as for exchange.lua, like the next five
--   executor: its number
--   pool: its name, or ''
--   pod: its name, or ''
--   max_bytes: the largest job
--   call: this call's number
--   ended_queue: the queue of the job that has succeeded, which has no record and no tenant
--   ended_token: its token
--   reserved_at: the time in that token
--   queue: the one to reserve from, which has no rate limit
--   keeps_turn: whether the executor has other queues to look at
-- Result: {token, job, its runnable_since if it has one}; or nil if it has changed nothing
local function next_job(
    worker, executor, pool, pod, max_bytes, call,
    ended_queue, ended_token, reserved_at, queue, keeps_turn)
  local NEWEST, OLDEST = import('lists')
  local KEEP_RESULT_MARK = import('mark')
  local time = redis.call('TIME')
  local now_text = time[1] .. string.sub('00000' .. time[2], -6, -4)
  local heartbeat, call_field = worker_key(worker), 'call:' .. executor
  local latest, restart = unpack(redis.call('HMGET', heartbeat, call_field, 'restart'))
  if not latest or call - latest ~= 1 or restart then return end
  if (redis.call('ZSCORE', leases_key, worker) or 0) - now_text <= 0 then return end
  -- Most often none of these keys exists, and then one command answers three questions.
  local unusual = redis.call('EXISTS', paused_key, standby_key(pool), runnable_since_key(queue)) > 0
  if unusual then
    local is_on_standby = import('standby')
    if is_on_standby(pool, pod) or redis.pcall('SISMEMBER', paused_key, queue) ~= 0 then return end
  end
  local ended_owners = owners_key(ended_queue)
  local ended = redis.call('HGET', ended_owners, ended_token)
  if not ended then return end

  -- Reserving comes first, so that Redis does not delete three keys only to make them again.
  local pending, processing = pending_key(queue), processing_key(queue)
  local job = redis.pcall('LMOVE', pending, processing, OLDEST, NEWEST)
  if type(job) ~= 'string' then return end
  local token = worker .. ':' .. executor .. ':' .. call .. ':' .. now_text .. ':1'
  if #job > max_bytes or string.find(job, KEEP_RESULT_MARK, 1, true)
    or redis.pcall('HSET', owners_key(queue), token, job) ~= 1 then
    redis.call('LMOVE', processing, pending, NEWEST, OLDEST)
    return
  end
  local held, since = held_key(worker), nil
  redis.call('HSET', held, token, queue)
  if unusual then
    local take_runnable_since = import('runnable_since')
    since = take_runnable_since(queue, job)
  end
  if string.find(job, '^{"unique_key":') then
    local free_unique_key = import('unique')
    free_unique_key(queue, job)
  end

  local end_jobs = import('endings')
  local remove_from_processing = import('processing')
  local jobs = {ended}
  end_jobs(ended_queue, 'succeeded', jobs, false)
  remove_from_processing(ended_queue, jobs, now_text - reserved_at)
  redis.call('HDEL', ended_owners, ended_token)
  redis.call('HDEL', held, ended_token)
  if keeps_turn then
    redis.call('HSET', heartbeat, call_field, call, 'active', now_text, 'turn', queue)
  else
    redis.call('HSET', heartbeat, call_field, call, 'active', now_text)
  end
  return {token, job, since}
end

export(next_job)
