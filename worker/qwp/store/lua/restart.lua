#!lua flags=allow-oom
-- Ask workers to restart.
--
-- Guarantee: The request is kept in each worker's own heartbeat, so a worker that starts later
--   never sees it.
-- Inputs:
--   worker: a worker's id or name, or '' for all
-- Result: how many live workers were asked

local worker_key, workers_key = import('keys')
local now = import('clock')
local is_live = import('leases')
local request = import('request')

local wanted, marked = request.worker, 0
for _, worker in ipairs(redis.call('ZRANGE', workers_key, 0, -1)) do
  local about = redis.call('HGET', worker_key(worker), 'about')
  if about and (wanted == '' or wanted == worker or wanted == cjson.decode(about).name) then
    redis.call('HSET', worker_key(worker), 'restart', now)
    if is_live(worker) then marked = marked + 1 end
  end
end
return marked
