-- What a snapshot says of a queue's tenants.
local tenants_key, turns_key, limited_key = import('keys')
local now = import('clock')
local allowance = import('tenant_limits')
local DATED, EMPTIED, tenant_list, longest_waiting = import('tenant_lists')

local SAMPLED, SOON_MS = 50, 1000
local SAMPLE_COST = 8192 -- looking at a tenant takes about as long as reading so many bytes
local LATE_MS = 250 -- a start that its limit has allowed for so long is not just about to happen

-- Guarantee: It runs no command.
-- Inputs:
--   rules: the queue's, with rates
--   per_second: the most jobs that those let a tenant keep starting
-- Result: stricter rules. They allow a start only if the real ones have done so for LATE_MS, and
--   the tenant is not in a burst that is faster than its rate.
local function rules_for_starved(rules, per_second)
  local rates = {{per_second, SOON_MS + LATE_MS}}
  for index, limit in ipairs(rules.rates) do rates[index + 1] = {limit[1], limit[2] + LATE_MS} end
  return {concurrency = rules.concurrency, rates = rates}
end

-- Guarantee: It only reads. With a rate limit, a tenant counts with a second's worth of jobs.
-- Inputs:
--   queue: its name
--   rules: the queue's, as lib/tenant_limits.lua describes them
--   sample: a list of tenants
--   total: how many tenants the sample stands for
-- Result: how many jobs those could start within a second, if they had the slots; and
--   whether any of them is starved, as qwp.protocol.TenantsView has it
local function count_startable(queue, rules, sample, total)
  local most, startable, starved = math.huge, 0, false
  for _, limit in ipairs(rules.rates or {}) do
    most = math.min(most, math.ceil(limit[1] * SOON_MS / limit[2]))
  end
  local strict = rules.rates and rules_for_starved(rules, most)
  for _, tenant in ipairs(sample) do
    local waiting = math.min(redis.call('LLEN', tenant_list(queue, tenant)) / 2, most)
    local _, opens_at = allowance(queue, tenant, rules, 1)
    if waiting > 0 and (opens_at or now) <= now + SOON_MS then
      startable = startable + allowance(queue, tenant, {concurrency = rules.concurrency}, waiting)
      if strict and not starved then starved = allowance(queue, tenant, strict, 1) > 0 end
    end
  end
  return #sample > 0 and math.ceil(startable * total / #sample) or 0, starved
end

-- Guarantee: It only reads, and looks at no more than 100 tenants.
-- Inputs:
--   queue: its name
--   rules: the queue's
--   jobs: how many are in tenants' lists
-- Result: a qwp.protocol.TenantsView; the cost, in bytes; and if a job waits, since when the oldest
--   does, in Unix ms, and that job if its own created_at may tell better
local function view_tenants(queue, rules, jobs)
  local limited, cost = limited_key(queue), 0
  local view = {
    field = rules.field, jobs = jobs, startable = jobs, limited = redis.call('ZCARD', limited),
    waiting = redis.call('ZCOUNT', tenants_key(queue), '-inf', '(' .. EMPTIED), starved = false,
  }
  if rules.concurrency or rules.rates then
    local open = redis.call('LRANGE', turns_key(queue), 0, SAMPLED - 1)
    local horizon = now + SOON_MS
    local soon = redis.call('ZRANGE', limited, '-inf', horizon, 'BYSCORE', 'LIMIT', 0, SAMPLED)
    local of_open, open_starved =
      count_startable(queue, rules, open, redis.call('LLEN', turns_key(queue)))
    local of_soon, soon_starved =
      count_startable(queue, rules, soon, redis.call('ZCOUNT', limited, '-inf', horizon))
    view.startable, view.starved = math.min(jobs, of_open + of_soon), open_starved or soon_starved
    cost = (#open + #soon) * SAMPLE_COST
  end
  local tenant, since = longest_waiting(queue)
  local note = tenant and redis.call('LINDEX', tenant_list(queue, tenant), 0)
  local dated = note and string.sub(note, 1, 1) == DATED
    and redis.call('LINDEX', tenant_list(queue, tenant), 1)
  return view, cost + #(dated or ''), since, dated
end

export(view_tenants)
