-- How many jobs each worker owns.
local owners_key = import('keys')
local or_every_queue = import('queues')
local owner_of = import('tokens')

local cached_counts = {}

-- Guarantee: A queue's owners are read once in a script, so later changes are not seen.
-- Inputs:
--   queue: its name
-- Result: worker's id -> how many of the queue's jobs it owns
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

-- Guarantee: It only reads, through job_counts_by_worker.
-- Inputs:
--   worker: its id
--   queues: names; none means every known queue
-- Result: how many jobs of those queues the worker owns
local function count_held_by(worker, queues)
  local held = 0
  for _, queue in ipairs(or_every_queue(queues)) do
    held = held + (job_counts_by_worker(queue)[worker] or 0)
  end
  return held
end

export(job_counts_by_worker, count_held_by)
