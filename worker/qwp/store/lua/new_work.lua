#!lua flags=allow-oom
-- Which idle pools have new work. The pools may have different key prefixes, so the caller names
-- the keys.
--
-- Guarantee: It writes nothing and reads no job, and an empty queue takes one command. A queue
--   that cannot be read counts as having work, so that its pool's snapshot finds the cause.
-- Inputs:
--   checks: a list of qwp.store.new_work.QueueCheck and KnownQueuesCheck
-- Result: the positions in `checks`, from 0, of those that found something new

local now = import('clock')
local request = import('request')

local function has_jobs(_, queue, due_within, pending, delayed, ticks, paused)
  if redis.call('EXISTS', pending, delayed, ticks) == 0 then return false end
  local horizon = now / 1000 + due_within
  local jobs = redis.call('LLEN', pending) + redis.call('ZCOUNT', delayed, '-inf', horizon)
    + redis.call('ZCOUNT', ticks, '-inf', horizon)
  return jobs > 0 and redis.call('SISMEMBER', paused, queue) == 0
end

local function has_more_queues(_, queues_seen, known)
  return redis.call('SCARD', known) > queues_seen
end

local found = {}
for position, check in ipairs(request.checks) do
  local ok, is_new = pcall(check[1] == 'queue' and has_jobs or has_more_queues, unpack(check))
  if is_new or not ok then found[#found + 1] = position - 1 end
end
return found
