local cached_counts = {}

-- worker -> how many of this queue's jobs it owns.
local function job_counts_by_worker(queue)
  if not cached_counts[queue] then
    local counts = {}
    for _, token in ipairs(redis.call('HKEYS', owners_key(queue))) do
      local worker = owner_of(token)
      counts[worker] = (counts[worker] or 0) + 1
    end
    cached_counts[queue] = counts
  end
  return cached_counts[queue]
end

local function count_held_by(worker, queues)
  local held = 0
  for _, queue in ipairs(or_every_queue(queues)) do
    held = held + (job_counts_by_worker(queue)[worker] or 0)
  end
  return held
end

-- End the lease of a worker that is said to be dead, 2.5 s after its last beat. Workers beat every
-- second, so one that is alive after all loses nothing.
local function expire_lease(worker)
  local seen = redis.call('ZSCORE', workers_key, worker)
  if seen and redis.call('ZSCORE', leases_key, worker) then
    redis.call('ZADD', leases_key, 'LT', seen + 2500, worker)
    redis.call('HSET', worker_key(worker), 'dead', 1)
  end
end
