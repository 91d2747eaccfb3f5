-- Jobs that a worker gives back unfinished keep their place among their tenant's.
local counters_key, tenant_rate_key = import('keys')
local now = import('clock')
local give_turn_back = import('tenant_limits')
local PUT_BACK, tenant_id, tenant_list = import('tenant_lists')
local tenant_of = import('tenant_names')

-- Guarantee: If its tenant has a list, the job is at the front of that. Otherwise the front of
--   `pending` is ahead of the tenant's other jobs, and the caller puts it there.
-- Inputs:
--   queue: its name
--   job: its bytes
--   tenancy: the caller's, as sort.lua takes it. If that is empty, the queue's stored rules apply.
--   unused_start: if the job has not started, when it was reserved; its tenant gets that start back
-- Result: whether the job is in a list
local function return_to_tenant(queue, job, tenancy, unused_start)
  local rules = tenancy[queue] or tenancy['']
    or cjson.decode(redis.call('HGET', counters_key(queue), 'tenancy') or 'false')
  if not rules then return false end
  local tenant = tenant_of(job, rules.field)
  local id = tenant_id(queue, tenant)
  if unused_start and redis.call('LREM', tenant_rate_key(id), 1, unused_start) == 1 then
    give_turn_back(queue, tenant)
  end
  local note = string.format('%s%d', PUT_BACK, now)
  if redis.call('LPUSHX', tenant_list(queue, tenant), job, note) == 0 then return false end
  redis.pcall('HINCRBY', counters_key(queue), 'sorted', 1)
  return true
end

export(return_to_tenant)
