-- An executor's place in the line of lib/watch.lua, after one of its calls.
local pending_key, idle_key, wake_key, turns_key, counters_key = import('keys')
local WATCHING, RANK_WIDTH, watcher_of, give_watch, ensure_watcher = import('watch')

-- Guarantee: It only reads.
-- Inputs:
--   me: the executor, as {member, group, rank, siblings, sorts}; `siblings` if its worker has
--     others, and `sorts` if it has --fair-by
--   below: a number of running jobs
-- Result: the worker's waiting executor with the fewest running jobs, if it has fewer than that
local function idle_sibling(me, below)
  return me.siblings and redis.call(
    'ZRANGE', idle_key(me.group), me.rank, me.rank + below - 1, 'BYSCORE', 'LIMIT', 0, 1)[1]
end

-- Guarantee: If it is true, nobody else holds the watch.
-- Inputs:
--   me: as for idle_sibling
--   overlooked: whether it has found, by polling, a job that the watcher should have taken
-- Result: whether the watch is the executor's to keep or give; and whether it held it already
local function claim_watch(me, overlooked)
  local watcher = watcher_of(me.group)
  if watcher == me.member then return true, true end
  -- The watcher may be dead or frozen. If it is not, it rejoins at its next call.
  if watcher and overlooked then redis.call('ZREM', idle_key(me.group), watcher) end
  return overlooked or not watcher, false
end

-- Guarantee: The executor is in the line, and the line has a watcher.
-- Inputs:
--   me: as for idle_sibling
--   overlooked: as for claim_watch
--   running: how many jobs it runs now
--   reserved: how many of those it has just taken
-- Result: its place, 'watcher' or 'waiting'
local function join_line(me, overlooked, running, reserved)
  local ours, held = claim_watch(me, overlooked)
  local heir = ours and reserved > 0 and idle_sibling(me, running)
  if ours and (not heir or heir == me.member) then
    if not held then redis.call('ZADD', idle_key(me.group), WATCHING, me.member) end
    return 'watcher'
  end
  redis.call('ZADD', idle_key(me.group), string.format('%d', me.rank + running), me.member)
  if heir then give_watch(me.group, heir) end
  return 'waiting'
end

-- Guarantee: It only reads.
-- Inputs:
--   me: as for idle_sibling
--   queue: its name
-- Result: about how many jobs wait for executors like this one
local function count_waiting(me, queue)
  if not me.sorts then return redis.call('LLEN', pending_key(queue)) end
  return redis.call('EXISTS', turns_key(queue)) == 1
    and tonumber(redis.call('HGET', counters_key(queue), 'sorted')) or 0
end

-- Guarantee: The executor is out of the line. If others are in it, one of them is the watcher.
-- Inputs:
--   me: as for idle_sibling
--   overlooked: as for claim_watch
--   queue: the last that it has just reserved from, or nil
--   reserved: how many jobs it has just taken
-- Result: none
local function leave_line(me, overlooked, queue, reserved)
  local ours = claim_watch(me, overlooked)
  redis.call('ZREM', idle_key(me.group), me.member)
  local heir = ours and idle_sibling(me, RANK_WIDTH)
  if heir then give_watch(me.group, heir) end
  local watched = heir or not ours or ensure_watcher(me.group)
  if watched and queue and count_waiting(me, queue) > reserved then
    -- Waking one at a time, a burst would take as many steps as there are idle executors.
    local another = redis.call('ZRANDMEMBER', idle_key(me.group))
    if another then redis.call('LPUSH', wake_key(another), '1') end
  end
end

export(join_line, leave_line)
