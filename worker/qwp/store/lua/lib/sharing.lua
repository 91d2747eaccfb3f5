-- Jobs that use the CPU would share one GIL, so an executor leaves part of a burst to its siblings.
local pending_key, idle_key, counters_key = import('keys')
local RANK_WIDTH = import('watch')

-- Guarantee: It only reads.
-- Inputs:
--   me: the executor, as lib/line.lua takes it
--   queue: its name
--   count: how many jobs the executor could take
-- Result: how many to take, so that each of its worker's idle executors can have as many
local function share_of(me, queue, count)
  local idle = redis.call('ZCOUNT', idle_key(me.group), me.rank, me.rank + RANK_WIDTH - 1)
  local waiting = me.sorts and math.max(redis.call('HGET', counters_key(queue), 'sorted') or 0, 1)
    or redis.call('LLEN', pending_key(queue))
  return math.min(math.ceil(waiting / (idle + 1)), count)
end

export(share_of)
