#!lua flags=allow-oom
-- A worker exits. Whatever it could not settle is left for the next worker to recover at once.
-- request: worker, queues
-- include request
-- include leases
-- include tokens
-- include owners
if count_held_by(request.worker, request.queues) > 0 then
  redis.call('ZADD', leases_key, 0, request.worker)
else
  redis.call('ZREM', leases_key, request.worker)
end
redis.call('ZREM', workers_key, request.worker)
redis.call('DEL', worker_key(request.worker))
