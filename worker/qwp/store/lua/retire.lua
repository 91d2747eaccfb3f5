#!lua flags=allow-oom
-- An executor has ended: refuse any call of its that is still on the way, and list what it owns.
-- request: worker, executor, queues    returns: {queue, token, job}...
-- include request
-- include tokens
redis.call('HDEL', worker_key(request.worker), 'call:' .. request.executor)
local owned = {}
for _, queue in ipairs(or_every_queue(request.queues)) do
  for _, token in ipairs(tokens_of(request.worker, request.executor, queue)) do
    owned[#owned + 1] = {queue, token, redis.call('HGET', owners_key(queue), token)}
  end
end
return owned
