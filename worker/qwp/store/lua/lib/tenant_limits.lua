-- What a tenant may start.
--
-- A queue's rules are {field, concurrency, rates}: the payload's field that names the tenant, and
-- where they are set, the most running jobs and limits as in lib/rates.lua.
local tenant_rate_key, tenant_running_key, limited_key, turns_key = import('keys')
local now = import('clock')
local within_rate_limits, record_starts = import('rates')
local tenant_id = import('tenant_lists')

local UNTIL_A_JOB_ENDS = math.huge

-- Guarantee: It only reads.
-- Inputs:
--   queue: its name
--   tenant: its name
--   rules: the queue's
--   count: how many starts are wanted, at least 1
-- Result: how many of them the limits allow now; and if none, until when: Unix ms, or infinity if
--   one of the tenant's jobs must end first
local function allowance(queue, tenant, rules, count)
  if rules.concurrency then
    local running = tonumber(redis.call('HGET', tenant_running_key(queue), tenant)) or 0
    count = math.min(count, rules.concurrency - running)
    if count <= 0 then return 0, UNTIL_A_JOB_ENDS end
  end
  if not rules.rates then return count end
  local id = tenant_id(queue, tenant)
  local allowed, wait = within_rate_limits(tenant_rate_key(id), rules.rates, count)
  return allowed, wait and now + wait
end

-- Guarantee: The record expires once it limits nothing, so an idle tenant leaves no key behind.
-- Inputs:
--   queue: its name
--   tenant: its name
--   rates: the tenants' rate limits
--   count: how many of its jobs start now
-- Result: none
local function record_tenant_starts(queue, tenant, rates, count)
  local id, longest = tenant_id(queue, tenant), 0
  for _, limit in ipairs(rates) do longest = math.max(longest, limit[2]) end
  record_starts(tenant_rate_key(id), rates, count)
  redis.call('PEXPIRE', tenant_rate_key(id), longest)
end

-- Guarantee: A tenant that was at its limit has a turn again, in which its limits are checked.
-- Inputs:
--   queue: its name
--   tenant: its name
-- Result: none
local function give_turn_back(queue, tenant)
  if redis.call('ZSCORE', limited_key(queue), tenant) then
    redis.call('RPUSH', turns_key(queue), tenant)
    redis.call('ZREM', limited_key(queue), tenant)
  end
end

-- Guarantee: Up to 250 tenants whose rate allows a job again have a turn.
-- Inputs:
--   queue: its name
-- Result: the ms until the next tenant's rate allows one, or nil if none waits for that
local function end_rests(queue)
  local limited = limited_key(queue)
  local rested = redis.call('ZRANGE', limited, '-inf', now, 'BYSCORE', 'LIMIT', 0, 250)
  if #rested > 0 then
    redis.call('RPUSH', turns_key(queue), unpack(rested))
    redis.call('ZREMRANGEBYRANK', limited, 0, #rested - 1)
  end
  local opens_at = tonumber(redis.call('ZRANGE', limited, 0, 0, 'WITHSCORES')[2])
  return opens_at and opens_at < UNTIL_A_JOB_ENDS and math.max(opens_at - now, 0) or nil
end

export(allowance, record_tenant_starts, give_turn_back, end_rests)
