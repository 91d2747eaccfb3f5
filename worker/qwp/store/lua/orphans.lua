#!lua flags=allow-oom
-- List jobs that nobody is running, and forget lapsed leases that hold nothing.
-- request: queues, limit, only_dead (leave out workers that an outage may have silenced),
--   worker and executors (the caller, and those that it still has: its other jobs are orphans)
-- returns: {queue, token, job, alone (1 if its executor held nothing else)}...
-- include request
-- include leases
-- include tokens
-- include owners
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

for _, worker in ipairs(redis.call('ZRANGE', leases_key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 100)) do
  if is_gone(worker) and count_held_by(worker, {}) == 0 then redis.call('ZREM', leases_key, worker) end
end
return orphans
