#!lua flags=allow-oom
-- Replace a pool's standby markers, and count the jobs that each marked pod holds.
--
-- Guarantee: A marked pod reserves no more jobs, so while its marker lasts a count of 0 stays 0.
-- Inputs:
--   pool: its name
--   pods: the names of those to mark; the pool's other markers are removed
--   duration_ms: how long the markers last
-- Result: pod -> how many jobs it holds, as JSON

local worker_key, standby_key, leases_key = import('keys')
local now = import('clock')
local is_live = import('leases')
local count_held_by = import('owners')
local request = import('request')

local held = {}
redis.call('DEL', standby_key(request.pool))
for _, pod in ipairs(request.pods) do
  redis.call('HSET', standby_key(request.pool), pod, now + request.duration_ms)
  held[pod] = 0
end
-- After an outage every lease has lapsed, though the workers are still running their jobs. So a
-- worker with a lapsed lease counts too, unless it is reported dead.
for _, worker in ipairs(next(held) and redis.call('ZRANGE', leases_key, 0, -1) or {}) do
  local pod, about, dead = unpack(redis.call('HMGET', worker_key(worker), 'pod', 'about', 'dead'))
  if held[pod] and (dead ~= '1' or is_live(worker)) then
    held[pod] = held[pod] + count_held_by(worker, cjson.decode(about).queues, is_live(worker))
  end
end
return cjson.encode(held)
