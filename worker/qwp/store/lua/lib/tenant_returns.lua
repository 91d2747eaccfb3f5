-- Jobs that a worker gives back unfinished keep their place among their tenant's.
local counters_key, tenant_rate_key = import('keys')
local now = import('clock')
local give_turn_back = import('tenant_limits')
local PUT_BACK, tenant_id, tenant_list = import('tenant_lists')
local tenant_of = import('tenant_names')

-- Guarantee: It only reads.
-- Inputs:
--   queue: its name
--   job: its bytes
--   tenancy: the caller's, as sort.lua takes it. If that is empty, the queue's stored rules apply.
-- Result: the job's tenant, or nil if the queue has none
local function tenant_under(queue, job, tenancy)
  local rules = tenancy[queue] or tenancy['']
    or cjson.decode(redis.call('HGET', counters_key(queue), 'tenancy') or 'false')
  return rules and tenant_of(job, rules.field) or nil
end

-- Guarantee: A job that has not started does not count towards its tenant's rate limit.
-- Inputs:
--   queue: its name
--   tenant: its name
--   reserved_at: the job's, in Unix ms
-- Result: none
local function give_start_back(queue, tenant, reserved_at)
  local id = tenant_id(queue, tenant)
  if redis.call('LREM', tenant_rate_key(id), 1, reserved_at) == 1 then
    give_turn_back(queue, tenant)
  end
end

-- Guarantee: If its tenant has a list, the job is at the front of that. Otherwise the front of
--   `pending` is ahead of the tenant's other jobs, and the caller puts it there.
-- Inputs:
--   queue: its name
--   tenant: its name
--   job: its bytes
-- Result: whether the job is in a list
local function return_to_tenant(queue, tenant, job)
  local note = string.format('%s%d', PUT_BACK, now)
  if redis.call('LPUSHX', tenant_list(queue, tenant), job, note) == 0 then return false end
  redis.pcall('HINCRBY', counters_key(queue), 'sorted', 1)
  return true
end

export(tenant_under, give_start_back, return_to_tenant)
