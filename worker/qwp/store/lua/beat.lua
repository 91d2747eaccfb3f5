#!lua flags=allow-oom
-- A worker's heartbeat: renew its lease, and say what is asked of it.
-- request: a Heartbeat    body: its WorkerInfo
-- returns: a HeartbeatReply
-- include request
-- include leases
-- include tokens
-- include owners
-- include standby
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
for _, executor in ipairs(request.executors) do redis.call('HSETNX', key, 'call:' .. executor, 0) end

for _, gone in ipairs(redis.call('ZRANGE', workers_key, 0, now - HEARTBEAT_SHOWN_MS, 'BYSCORE', 'LIMIT', 0, 50)) do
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
