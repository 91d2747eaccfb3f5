-- The queues that a request is about.
local queues_key = import('keys')

-- Guarantee: A request that names no queue is about every known one.
-- Inputs:
--   names: the queues that the request names
-- Result: a list of names
local function or_every_queue(names)
  return #names > 0 and names or redis.call('SMEMBERS', queues_key)
end

export(or_every_queue)
