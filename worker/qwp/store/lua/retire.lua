#!lua flags=allow-oom
-- An executor has ended: list the jobs that it owns.
--
-- Guarantee: A call of that executor's that is still on the way reserves nothing, so the list is
--   final.
-- Inputs:
--   worker: its worker's id
--   executor: its number within the worker
--   queues: names; none means every known queue
-- Result: a list of {queue, token, job}

local owners_key, worker_key = import('keys')
local or_every_queue = import('queues')
local request = import('request')
local tokens_of = import('tokens')

redis.call('HDEL', worker_key(request.worker), 'call:' .. request.executor)
local owned = {}
for _, queue in ipairs(or_every_queue(request.queues)) do
  for _, token in ipairs(tokens_of(request.worker, request.executor, queue)) do
    owned[#owned + 1] = {queue, token, redis.call('HGET', owners_key(queue), token)}
  end
end
return owned
