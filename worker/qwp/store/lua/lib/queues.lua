-- The known queues, and which of them have had jobs lately.
local queues_key, active_key = import('keys')
local now = import('clock')

-- Guarantee: A request that names no queue is about every known one.
-- Inputs:
--   names: the queues that the request names
-- Result: a list of names
local function or_every_queue(names)
  return #names > 0 and names or redis.call('SMEMBERS', queues_key)
end

-- Guarantee: Workers that serve too many queues to watch them all will look at this one soon.
-- Inputs:
--   queue: its name
-- Result: none
local function mark_active(queue)
  redis.call('ZADD', active_key, string.format('%d', now), queue)
end

export(or_every_queue, mark_active)
