#!lua flags=allow-oom
-- A worker's heartbeat: renew its lease, and tell it what is asked of it.
--
-- Guarantee: The worker and its executors may reserve jobs for another lease_ms. Its first
--   heartbeat also ends the lease of any earlier worker of the same pod.
-- Inputs:
--   worker: its id; the whole request is a qwp.protocol.Heartbeat
--   pool: its pool's name, or ''
--   pod: its pod's name, or ''
--   queues: the names of those that it serves; none means all
--   state: a WorkerState
--   executors: the numbers of those that may reserve jobs
--   lease_ms: how long the lease lasts from now
--   bodies: one, its WorkerInfo as JSON, which is stored unchanged
-- Result: a HeartbeatReply, as JSON

local worker_key, queues_key, workers_key, leases_key = import('keys')
local now = import('clock')
local HEARTBEAT_SHOWN_MS, expire_lease = import('leases')
local request = import('request')
local is_on_standby = import('standby')

local id, key = request.worker, worker_key(request.worker)

if redis.call('HSETNX', key, 'started', now) == 1 then
  redis.call('HSET', key, 'about', ARGV[3], 'pool', request.pool, 'pod', request.pod)
  for _, queue in ipairs(request.queues) do redis.call('SADD', queues_key, queue) end
  -- A pod runs one worker, so any earlier one of this pod died with its container.
  for _, other in ipairs(request.pod ~= '' and redis.call('ZRANGE', leases_key, 0, -1) or {}) do
    if redis.call('HGET', worker_key(other), 'pod') == request.pod then expire_lease(other) end
  end
end
redis.call('ZADD', leases_key, now + request.lease_ms, id)
redis.call('ZADD', workers_key, now, id)
redis.call('HSET', key, 'state', request.state, 'dead', 0)
for _, executor in ipairs(request.executors) do
  redis.call('HSETNX', key, 'call:' .. executor, 0)
end

-- Forget workers that have long been silent, unless their lease remains: it may still have jobs.
local silent = redis.call(
  'ZRANGE', workers_key, 0, now - HEARTBEAT_SHOWN_MS, 'BYSCORE', 'LIMIT', 0, 50)
for _, gone in ipairs(silent) do
  if not redis.call('ZSCORE', leases_key, gone) then
    redis.call('DEL', worker_key(gone))
    redis.call('ZREM', workers_key, gone)
  end
end

return cjson.encode({
  now_ms = now,
  restart = redis.call('HEXISTS', key, 'restart') == 1,
  standby = is_on_standby(request.pool, request.pod),
  any_lease_lapsed = redis.call('ZCOUNT', leases_key, '-inf', now) > 0,
})
