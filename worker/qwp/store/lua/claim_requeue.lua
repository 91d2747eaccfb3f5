#!lua flags=allow-oom
-- Claim this cycle of automatic retry, for each queue whose cycle no other worker has claimed.
-- request: queues, every (ms)    returns: {ms until the next cycle, claimed queue...}
-- include request
local result = {request.interval_ms}
for _, queue in ipairs(or_every_queue(request.queues)) do
  local wait = tonumber(redis.call('HGET', counters_key(queue), 'requeue_at') or 0) - now
  if wait <= 0 or wait > request.interval_ms then
    redis.call('HSET', counters_key(queue), 'requeue_at', now + request.interval_ms)
  else
    result[1] = math.min(result[1], wait)
  end
  if wait <= 0 then result[#result + 1] = queue end
end
return result
