-- The line of a group's idle executors, so that a push wakes only one of them.
--
-- The first in line is the watcher, which blocks on the queues. The others block on their `wake`
-- keys, and are scored by their worker's rank plus their running jobs. So the watch goes to the
-- same few workers, and within a worker to the least busy executor.
local idle_key, wake_key = import('keys')
local is_live = import('leases')
local owner_of = import('tokens')

local WATCHING, RANK_WIDTH = '-1', 1024 -- an executor has at most 1,000 slots

-- Guarantee: It only reads.
-- Inputs:
--   group: its id
-- Result: the watcher, as 'worker:executor'; or nil
local function watcher_of(group)
  local first = redis.call('ZRANGE', idle_key(group), '0', '0', 'WITHSCORES')
  return first[2] == WATCHING and first[1] or nil
end

-- Guarantee: The executor is out of the line, and has no message waiting.
-- Inputs:
--   group: its id
--   member: 'worker:executor'
-- Result: none
local function drop_from_line(group, member)
  redis.call('ZREM', idle_key(group), member)
  redis.call('DEL', wake_key(member))
end

-- Guarantee: The executor holds the watch, and is told so.
-- Inputs:
--   group: its id
--   member: 'worker:executor'
-- Result: none
local function give_watch(group, member)
  redis.call('ZADD', idle_key(group), WATCHING, member)
  redis.call('LPUSH', wake_key(member), '1')
end

-- Guarantee: The first in line whose worker is live holds the watch. At most 16 others are dropped.
-- Inputs:
--   group: its id
-- Result: whether there is a watcher now
local function ensure_watcher(group)
  for _ = 1, 16 do
    local member, score = unpack(redis.call('ZRANGE', idle_key(group), '0', '0', 'WITHSCORES'))
    if not member then break end
    if is_live((owner_of(member))) then
      if score ~= WATCHING then give_watch(group, member) end
      return true
    end
    drop_from_line(group, member)
  end
  return false
end

export(WATCHING, RANK_WIDTH, watcher_of, drop_from_line, give_watch, ensure_watcher)
