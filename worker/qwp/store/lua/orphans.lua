#!lua flags=allow-oom
-- List the owned jobs that nobody is running, and forget lapsed leases that have no jobs.
--
-- Guarantee: It moves no job, and lists no job of another worker whose lease is live.
-- Inputs:
--   queues: names; none means every known queue
--   limit: how many jobs to list at most
--   only_dead: whether to leave out workers that an outage may have silenced, and list only the
--     jobs of those that have exited or are reported dead
--   worker: the caller's id, or ''
--   executors: the numbers of those that the caller still has; its other jobs are orphans too
-- Result: a list of {queue, token, job, 1 if its executor held no other job and otherwise 0}

local owners_key, worker_key, leases_key = import('keys')
local now = import('clock')
local is_live = import('leases')
local job_counts_by_worker, count_held_by = import('owners')
local or_every_queue = import('queues')
local request = import('request')
local owner_of = import('tokens')

local function is_gone(worker)
  if is_live(worker) then return false end
  return not request.only_dead
    or redis.call('ZSCORE', leases_key, worker) == '0'
    or redis.call('HGET', worker_key(worker), 'dead') == '1'
end

local present = {}
for _, executor in ipairs(request.executors) do present[tostring(executor)] = true end

local orphans, held = {}, {} -- held: worker -> executor -> how many orphans it has left
for _, queue in ipairs(or_every_queue(request.queues)) do
  local gone = {}
  for worker in pairs(job_counts_by_worker(queue)) do
    gone[worker] = worker == request.worker or is_gone(worker) or nil
  end
  for _, token in ipairs(next(gone) and redis.call('HKEYS', owners_key(queue)) or {}) do
    local worker, executor = owner_of(token)
    if gone[worker] and not (worker == request.worker and present[executor]) then
      held[worker] = held[worker] or {}
      held[worker][executor] = (held[worker][executor] or 0) + 1
      if #orphans < request.limit then
        orphans[#orphans + 1] = {queue, token, redis.call('HGET', owners_key(queue), token)}
      end
    end
  end
end
for _, orphan in ipairs(orphans) do
  local worker, executor = owner_of(orphan[2])
  orphan[4] = held[worker][executor] == 1 and 1 or 0
end

local lapsed = redis.call('ZRANGE', leases_key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 100)
for _, worker in ipairs(lapsed) do
  if is_gone(worker) and count_held_by(worker, {}) == 0 then
    redis.call('ZREM', leases_key, worker)
  end
end
return orphans
