#!lua flags=allow-oom
-- Claim the next cycle of automatic retry of failed jobs.
--
-- Guarantee: However many workers ask, one at most gets a queue's cycle in each interval.
-- Inputs:
--   queues: names
--   interval_ms: from one cycle to the next
-- Result: {ms until the next cycle, name of a claimed queue...}

local counters_key = import('keys')
local now = import('clock')
local request = import('request')

local result = {request.interval_ms}
for _, queue in ipairs(request.queues) do
  local wait = tonumber(redis.call('HGET', counters_key(queue), 'requeue_at') or 0) - now
  if wait <= 0 or wait > request.interval_ms then
    redis.call('HSET', counters_key(queue), 'requeue_at', now + request.interval_ms)
  else
    result[1] = math.min(result[1], wait)
  end
  if wait <= 0 then result[#result + 1] = queue end
end
return result
