-- A schedule's next tick counts as a delayed job does, so that a pool at zero wakes for it.
local queue_ticks_key = import('keys')
local now = import('clock')

-- Guarantee: It only reads, and runs no command unless a tick is due.
-- Inputs:
--   queue: its name
--   view: its qwp.protocol.QueueView
--   earliest: its next tick, in Unix seconds
--   within: seconds; a tick that is so soon counts as due
-- Result: none, but the view's `due` and `overdue` take in its `ticks`
local function count_ticks(queue, view, earliest, within)
  local horizon = now / 1000 + within
  if earliest > horizon then return end
  local ticks = {
    count = redis.call('ZCOUNT', queue_ticks_key(queue), '-inf', horizon),
    overdue = math.max(now / 1000 - earliest, 0), jobs_overdue = view.overdue or 0,
  }
  view.ticks, view.due = ticks, (view.due or 0) + ticks.count
  view.overdue = math.max(ticks.overdue, ticks.jobs_overdue)
end

export(count_ticks)
