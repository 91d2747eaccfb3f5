#!lua flags=allow-oom
-- A worker exits.
--
-- Guarantee: It is no longer listed. If it still owns jobs, its lease lapses at once, so that the
--   next worker recovers them without waiting.
-- Inputs:
--   worker: its id
--   queues: the names of those that it served; none means all
-- Result: none

local worker_key, workers_key, leases_key = import('keys')
local forget_worker = import('forget')
local count_held_by = import('owners')
local request = import('request')

if count_held_by(request.worker, request.queues, false) > 0 then
  redis.call('ZADD', leases_key, 0, request.worker)
else
  forget_worker(request.worker)
end
redis.call('ZREM', workers_key, request.worker)
redis.call('DEL', worker_key(request.worker))
