-- Reserving from tenants' lists, a job from each in turn.
--
-- Scripts don't roll back. So the jobs are first chosen, by reading alone, then given their owner,
-- and only then removed from the lists.
local processing_key, owners_key, tenants_key, turns_key, limited_key = import('keys')
local tenant_slots_key, tenant_running_key, counters_key = import('keys')
local APPEND = import('lists')
local allowance, record_tenant_starts = import('tenant_limits')
local tenant_list, timestamp_in, count_as_gone = import('tenant_lists')

local MAX_PASSED = 250 -- tenants that turn out to have no job, or to be at their limit

-- Each job follows its note, so the one after `taken` others is at 2 * taken + 1. These are kept as
-- text, because Redis takes as long to print a number as to run a command.
local indexes = setmetatable({[0] = '0', '1', '2', '3', '4', '5', '6'}, {
  __index = function(known, index)
    known[index] = string.format('%d', index)
    return known[index]
  end,
})

-- Guarantee: It only reads.
-- Inputs:
--   queue: its name
--   rules: the queue's, as lib/tenant_limits.lua describes them
--   count: how many jobs to choose at most
--   budget: it stops once it has chosen so many bytes
-- Result: the turns that were taken, in order, a tenant's as often as it came round; and the jobs,
--   their notes and their tenants. A turn's `last` is its last position in the list, and its notes
--   are those of the tenant's next job before and after.
local function choose_in_turn(queue, rules, count, budget)
  local turns, jobs, notes, owners, chosen, command = {}, {}, {}, {}, 0, redis.call
  local lists, has_limits = tenant_list(queue, ''), rules.concurrency or rules.rates
  local length, passed = 0, 0

  while chosen < count and budget > 0 and passed < MAX_PASSED do
    local tenants = command('LRANGE', turns_key(queue), length, length + count - chosen - 1)
    if #tenants == 0 then break end
    for index = 1, #tenants do
      local tenant = tenants[index]
      local allowed = has_limits and allowance(queue, tenant, rules, count) or count
      local list = lists .. tenant
      local found = command('LRANGE', list, '0', allowed > 0 and '2' or '0')
      local job = found[2]
      length = length + 1
      turns[length] = {
        tenant = tenant, list = list, allowed = allowed, taken = job and 1 or 0, last = length,
        first_note = found[1], next_note = found[job and 3 or 1],
      }
      if job then
        chosen, budget = chosen + 1, budget - #job
        jobs[chosen], notes[chosen], owners[chosen] = job, found[1], tenant
        if budget <= 0 then break end
      else
        passed = passed + 1
      end
    end
  end

  local at = 1
  while chosen < count and budget > 0 and passed < MAX_PASSED and turns[at] do
    local turn = turns[at]
    if turn.next_note and turn.taken < turn.allowed then
      local first = 2 * turn.taken + 1
      local found = command('LRANGE', turn.list, indexes[first], indexes[first + 1])
      chosen, turn.taken, budget = chosen + 1, turn.taken + 1, budget - #found[1]
      jobs[chosen], notes[chosen], owners[chosen] = found[1], turn.next_note, turn.tenant
      length = length + 1
      turns[length], turn.last, turn.next_note = turn, length, found[2]
    end
    at = at + 1
  end
  return turns, jobs, notes, owners
end

-- Guarantee: The tenant's jobs count towards its limits. If it has reached one and has more jobs,
--   it is in `limited`.
-- Inputs:
--   queue: its name
--   rules: the queue's
--   turn: as choose_in_turn gives it
-- Result: when that limit ends, as `allowance` gives it; or nil
local function apply_limits(queue, rules, turn)
  if turn.taken > 0 and rules.concurrency then
    redis.call('HINCRBY', tenant_running_key(queue), turn.tenant, indexes[turn.taken])
  end
  if turn.taken > 0 and rules.rates then
    record_tenant_starts(queue, turn.tenant, rules.rates, turn.taken)
  end
  if not turn.next_note or turn.taken < turn.allowed then return nil end
  local _, opens_at = allowance(queue, turn.tenant, rules, 1)
  if opens_at then redis.call('ZADD', limited_key(queue), opens_at, turn.tenant) end
  return opens_at
end

-- Guarantee: The chosen jobs are out of their lists. Each tenant is at the back of `turns`, in the
--   order in which they were last served, or in `limited`, or is forgotten if it has no more jobs.
-- Inputs:
--   queue: its name
--   rules: the queue's
--   turns: as choose_in_turn gives them
-- Result: whether a list is now empty; and the earliest Unix ms at which a limit ends, or infinity
local function end_turns(queue, rules, turns)
  local has_limits, command = rules.concurrency or rules.rates, redis.call
  local open, scores, emptied, served, first_opens_at = {}, {}, {}, 0, math.huge
  for index = 1, #turns do
    local turn = turns[index]
    if turn.last == index then
      local tenant, next_note = turn.tenant, turn.next_note
      if turn.taken > 0 then command('LTRIM', turn.list, indexes[2 * turn.taken], '-1') end
      local opens_at = has_limits and apply_limits(queue, rules, turn)
      if opens_at then
        first_opens_at = math.min(first_opens_at, opens_at)
      elseif next_note then
        open[#open + 1] = tenant
      else
        emptied[#emptied + 1] = tenant
      end
      if next_note and next_note ~= turn.first_note then
        scores[#scores + 1], scores[#scores + 2] = string.sub(next_note, 2), tenant
      end
      served = served + 1
    end
  end
  if #open > 0 then redis.call('RPUSH', turns_key(queue), unpack(open)) end
  redis.call('LTRIM', turns_key(queue), indexes[served], '-1')
  if #scores > 0 then redis.call('ZADD', tenants_key(queue), unpack(scores)) end
  if #emptied > 0 then redis.call('ZREM', tenants_key(queue), unpack(emptied)) end
  return #emptied > 0, first_opens_at
end

-- Guarantee: No tenant goes over a limit. If it raises, it has reserved nothing.
-- Inputs:
--   queue: its name
--   rules: the queue's
--   count: how many jobs to reserve at most
--   budget: it stops once it has reserved so many bytes
--   token_format: gives a job's token, from its position in the call
--   earlier: how many jobs the call has reserved before these
-- Result: tokens and jobs by turns; position -> the job's runnable_since time, where it has one;
--   and the earliest Unix ms at which a limit that was reached ends, or infinity
local function take_turns(queue, rules, count, budget, token_format, earlier)
  local turns, jobs, notes, tenants = choose_in_turn(queue, rules, count, budget)
  local owned, slots, times = {}, {}, {}
  if #turns == 0 then return owned, times, math.huge end
  local format, note, since = string.format, nil, nil
  for index = 1, #jobs do
    if notes[index] ~= note then
      note, since = notes[index], tonumber(timestamp_in(notes[index]))
    end
    local token = format(token_format, earlier + index)
    owned[2 * index - 1], owned[2 * index] = token, jobs[index]
    if since then times[index] = since end
    if rules.concurrency then slots[2 * index - 1], slots[2 * index] = token, tenants[index] end
  end
  -- These raise for a key of the wrong type, before anything is written.
  redis.call('HLEN', owners_key(queue))
  redis.call('LLEN', processing_key(queue))
  redis.call('ZCARD', tenants_key(queue))
  redis.call('HLEN', counters_key(queue))
  if rules.concurrency or rules.rates then redis.call('ZCARD', limited_key(queue)) end
  if #slots > 0 then redis.call('HSET', tenant_slots_key(queue), unpack(slots)) end
  if #jobs > 0 then
    redis.call(APPEND, processing_key(queue), unpack(jobs))
    redis.call('HSET', owners_key(queue), unpack(owned))
  end
  local emptied, opens_at = end_turns(queue, rules, turns)
  count_as_gone(queue, jobs, emptied)
  return owned, times, opens_at
end

export(take_turns)
