-- An executor's visit to a queue whose tenants take turns.
local pending_key, turns_key = import('keys')
local now = import('clock')
local sort_pending = import('sorting')
local end_rests = import('tenant_limits')
local take_turns = import('turns')

local FLOOD = 1000 -- jobs in `pending`

-- Guarantee: New jobs are sorted, and tenants whose rate allows it have a turn, before any job is
--   chosen. If it raises, it has reserved nothing.
-- Inputs:
--   queue: its name
--   rules: the queue's, as lib/tenant_limits.lua describes them
--   sorting: {jobs, bytes} that this call may still sort; it is reduced by what is sorted
--   share: gives how many jobs to reserve at most, once they are sorted
--   budget: as for take_turns
--   token_format: likewise
--   earlier: likewise
-- Result: the first two of take_turns; the ms until a tenant's rate allows a job, or nil; and
--   whether it gave too few only because it had reached a bound on its work
local function sort_and_take(queue, rules, sorting, share, budget, token_format, earlier)
  local unsorted = redis.call('LLEN', pending_key(queue))
  -- The executor waits for this call, so it leaves a flood to the keeper if it has jobs to take.
  if unsorted > 0 and sorting.bytes > 0
    and (unsorted <= FLOOD or redis.call('EXISTS', turns_key(queue)) == 0) then
    local jobs, bytes = sort_pending(queue, rules, math.max(sorting.jobs, 1), sorting.bytes)
    sorting.jobs, sorting.bytes = sorting.jobs - jobs, sorting.bytes - bytes
  end
  local wait = rules.rates and end_rests(queue) or math.huge
  local count = share()
  local owned, times, opens_at = take_turns(queue, rules, count, budget, token_format, earlier)
  local unfinished = #owned < 2 * count
    and redis.call('EXISTS', pending_key(queue), turns_key(queue)) > 0
  wait = math.min(wait, opens_at - now)
  return owned, times, wait < math.huge and wait or nil, unfinished
end

export(sort_and_take)
