#!lua flags=allow-oom
-- Replace a pool's restart markers. A marked pod reserves no more, so a count of 0 stays 0.
-- request: pool, pods, duration (ms)    returns: JSON {pod: jobs that it holds}
-- include request
-- include leases
-- include tokens
-- include owners
local held = {}
redis.call('DEL', standby_key(request.pool))
for _, pod in ipairs(request.pods) do
  redis.call('HSET', standby_key(request.pool), pod, now + request.duration_ms)
  held[pod] = 0
end
-- Lapsed leases count too: after an outage, every live worker's has.
for _, worker in ipairs(next(held) and redis.call('ZRANGE', leases_key, 0, -1) or {}) do
  local pod, about, dead = unpack(redis.call('HMGET', worker_key(worker), 'pod', 'about', 'dead'))
  if held[pod] and (dead ~= '1' or is_live(worker)) then
    held[pod] = held[pod] + count_held_by(worker, cjson.decode(about).queues)
  end
end
return cjson.encode(held)
