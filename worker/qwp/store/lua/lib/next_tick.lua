-- A schedule's next tick is kept twice: for those who fire it, and for its queue's snapshot.
local ticks_key, queue_ticks_key, counters_key = import('keys')

-- Guarantee: The queue's `counters` has its earliest tick, or no such field if it has no schedule.
-- Inputs:
--   id: the schedule's
--   queue: its queue's name
--   tick: Unix seconds; nil once the schedule is removed
-- Result: none
local function set_next_tick(id, queue, tick)
  for _, key in ipairs({ticks_key, queue_ticks_key(queue)}) do
    if tick then redis.call('ZADD', key, tick, id) else redis.call('ZREM', key, id) end
  end
  local earliest = redis.call('ZRANGE', queue_ticks_key(queue), 0, 0, 'WITHSCORES')[2]
  if earliest then
    redis.pcall('HSET', counters_key(queue), 'tick', earliest)
  else
    redis.pcall('HDEL', counters_key(queue), 'tick')
  end
end

export(set_next_tick)
