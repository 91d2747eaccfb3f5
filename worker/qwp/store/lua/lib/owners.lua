-- Which jobs a worker owns. `owners` is the truth, and `held` indexes it by worker.
--
-- Workers of the first release keep no index, and they recover our jobs without updating ours.
local owners_key, held_key, groups_key = import('keys')
local or_every_queue = import('queues')
local owner_of = import('tokens')

local tokens_by_queue = {}

-- Guarantee: It reads every token of the queue, but once in a script, so later changes are missed.
-- Inputs:
--   queue: its name
-- Result: worker's id -> its tokens
local function tokens_by_worker(queue)
  if not tokens_by_queue[queue] then
    local found = {}
    for _, token in ipairs(redis.call('HKEYS', owners_key(queue))) do
      local worker = owner_of(token)
      found[worker] = found[worker] or {}
      table.insert(found[worker], token)
    end
    tokens_by_queue[queue] = found
  end
  return tokens_by_queue[queue]
end

-- Guarantee: It only reads.
-- Inputs:
--   worker: its id
-- Result: whether the worker keeps an index
local function is_indexed(worker)
  return redis.call('HEXISTS', groups_key, worker) == 1
end

-- Guarantee: It only reads. For a worker with an index, the cost follows that worker's jobs.
-- Inputs:
--   worker: its id
--   queues: where to search if it has no index; none means every known queue
-- Result: a list of {queue, token}; and a list of the tokens in its index that own nothing
local function held_by(worker, queues)
  local held, stale = {}, {}
  if is_indexed(worker) then
    local flat = redis.call('HGETALL', held_key(worker))
    for index = 1, #flat, 2 do
      local token, queue = flat[index], flat[index + 1]
      if redis.call('HEXISTS', owners_key(queue), token) == 1 then
        held[#held + 1] = {queue, token}
      else
        stale[#stale + 1] = token
      end
    end
  else
    for _, queue in ipairs(or_every_queue(queues)) do
      for _, token in ipairs(tokens_by_worker(queue)[worker] or {}) do
        held[#held + 1] = {queue, token}
      end
    end
  end
  return held, stale
end

-- Guarantee: It only reads, and never counts too few.
-- Inputs:
--   worker: its id
--   queues: as for held_by
--   live: whether its lease is live. If so its index is trusted, since nobody recovers its jobs.
-- Result: how many jobs the worker owns
local function count_held_by(worker, queues, live)
  if live and is_indexed(worker) then return redis.call('HLEN', held_key(worker)) end
  return #(held_by(worker, queues))
end

export(tokens_by_worker, is_indexed, held_by, count_held_by)
