-- Reserving from tenants' lists, a job from each in turn.
--
-- Scripts don't roll back. So the jobs are first chosen, by reading alone, then given their owner,
-- and only then removed from the lists.
local processing_key, owners_key, tenants_key, turns_key, limited_key = import('keys')
local tenant_slots_key, tenant_running_key, counters_key = import('keys')
local APPEND = import('lists')
local allowance, record_tenant_starts = import('tenant_limits')
local tenant_list, record_in, count_as_gone = import('tenant_lists')

local MAX_PASSED = 250 -- tenants that turn out to have no job, or to be at their limit

-- Guarantee: It only reads.
-- Inputs:
--   queue: its name
--   rules: the queue's, as lib/tenant_limits.lua describes them
--   count: how many jobs to choose at most
--   budget: it stops once it has chosen so many bytes
-- Result: the turns that were taken, in order, and the jobs, their notes and their tenants. A turn
--   is {tenant, list, allowed, taken, next_note}. A tenant's comes again until it can give no more.
local function choose_in_turn(queue, rules, count, budget)
  local turns, jobs, notes, owners, command = {}, {}, {}, {}, redis.call
  local has_limits, passed = rules.concurrency or rules.rates, 0

  local function take_from(turn)
    local note, job, next_note
    if turn.taken == 0 then
      note, job, next_note = unpack(command('LRANGE', turn.list, '0', '2'))
    else
      local at = 2 * turn.taken + 1
      note, job, next_note = turn.next_note, unpack(command(
        'LRANGE', turn.list, string.format('%d', at), string.format('%d', at + 1)))
    end
    turn.next_note = next_note
    if not job then return false end
    local index = #jobs + 1
    jobs[index], notes[index], owners[index] = job, note, turn.tenant
    turn.taken, budget = turn.taken + 1, budget - #job
    return true
  end

  while #jobs < count and budget > 0 and passed < MAX_PASSED do
    local tenants = command('LRANGE', turns_key(queue), #turns, #turns + count - #jobs - 1)
    if #tenants == 0 then break end
    for _, tenant in ipairs(tenants) do
      if budget <= 0 then break end
      local turn = {tenant = tenant, list = tenant_list(queue, tenant), allowed = count, taken = 0}
      if has_limits then turn.allowed = allowance(queue, tenant, rules, count) end
      if turn.allowed == 0 then turn.next_note = command('LINDEX', turn.list, '0') end
      if turn.allowed == 0 or not take_from(turn) then passed = passed + 1 end
      turns[#turns + 1] = turn
    end
  end

  local round, at = passed < MAX_PASSED and {unpack(turns)} or {}, 1
  while #jobs < count and budget > 0 and round[at] do
    local turn = round[at]
    if turn.next_note and turn.taken < turn.allowed and take_from(turn) then
      round[#round + 1] = turn
    end
    at = at + 1
  end
  return at > 1 and round or turns, jobs, notes, owners
end

-- Guarantee: The chosen jobs are out of their lists. Each tenant is at the back of `turns`, in the
--   order in which they were last served, or in `limited`, or is forgotten if it has no more jobs.
-- Inputs:
--   queue: its name
--   rules: the queue's
--   turns: as choose_in_turn gives them
-- Result: whether a list is now empty; and the earliest Unix ms at which a limit ends, or infinity
local function end_turns(queue, rules, turns)
  local last, distinct = {}, 0
  for index, turn in ipairs(turns) do
    if not last[turn] then
      distinct = distinct + 1
      local removed = turn.taken == 1 and '2' or string.format('%d', 2 * turn.taken)
      if turn.taken > 0 then redis.call('LTRIM', turn.list, removed, '-1') end
    end
    last[turn] = index
  end

  local open, heads, emptied, first_opens_at = {}, {}, {}, math.huge
  for index, turn in ipairs(turns) do
    if last[turn] == index then
      local tenant, opens_at = turn.tenant, nil
      if turn.taken > 0 and rules.concurrency then
        redis.call('HINCRBY', tenant_running_key(queue), tenant, turn.taken)
      end
      if turn.taken > 0 and rules.rates then
        record_tenant_starts(queue, tenant, rules.rates, turn.taken)
      end
      if turn.next_note and turn.taken == turn.allowed then
        opens_at = select(2, allowance(queue, tenant, rules, 1))
      end
      if not turn.next_note then
        emptied[#emptied + 1] = tenant
      elseif opens_at then
        redis.call('ZADD', limited_key(queue), opens_at, tenant)
        first_opens_at = math.min(first_opens_at, opens_at)
      else
        open[#open + 1] = tenant
      end
      if turn.next_note then
        heads[#heads + 1], heads[#heads + 2] = string.sub(turn.next_note, 2), tenant
      end
    end
  end
  if #open > 0 then redis.call('RPUSH', turns_key(queue), unpack(open)) end
  redis.call('LTRIM', turns_key(queue), distinct, '-1')
  if #heads > 0 then redis.call('ZADD', tenants_key(queue), unpack(heads)) end
  if #emptied > 0 then redis.call('ZREM', tenants_key(queue), unpack(emptied)) end
  return #emptied > 0, first_opens_at
end

-- Guarantee: No tenant goes over a limit. If it raises, it has reserved nothing.
-- Inputs:
--   queue: its name
--   rules: the queue's
--   count: how many jobs to reserve at most
--   budget: it stops once it has reserved so many bytes
--   token_of: gives the token for a job's position among them, from 1
-- Result: tokens and jobs by turns; position -> the job's runnable_since time, where it has one;
--   and the earliest Unix ms at which a limit that was reached ends, or infinity
local function take_turns(queue, rules, count, budget, token_of)
  local turns, jobs, notes, tenants = choose_in_turn(queue, rules, count, budget)
  local owned, slots, times = {}, {}, {}
  if #turns == 0 then return owned, times, math.huge end
  for index, job in ipairs(jobs) do
    local token = token_of(index)
    owned[2 * index - 1], owned[2 * index] = token, job
    times[index] = tonumber(record_in(notes[index]))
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
