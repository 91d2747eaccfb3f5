#!lua flags=allow-oom
-- Fold tenants' lists back into `pending`, for workers that do not see them.
--
-- Guarantee: The jobs go to the front, newest first, so each tenant's stay in order and ahead of
--   those pushed since. They keep their bytes, waiting times and unique keys. A call stops at 2,000
--   jobs or at the byte budget. It also frees slots whose jobs no longer run.
-- Inputs:
--   queue: its name
--   sender, call: as lib/receipts.lua takes them
--   cursor: how far the slots have been checked; '0' at first
-- Result: JSON: [how many jobs were moved, 1 if tenants still have jobs or else 0, the next cursor]

local pending_key, runnable_since_key, tenants_key = import('keys')
local BYTE_BUDGET = import('budget')
local fingerprint = import('fingerprint')
local PREPEND = import('lists')
local mark_active = import('queues')
local once = import('receipts')
local request = import('request')
local EMPTIED, tenant_list, timestamp_in, forget_if_idle, note_removal = import('tenant_lists')
local free_leaked_slots = import('tenant_slots')

local TENANT_COST = 4 -- going on to another tenant takes about as long as moving so many jobs
local queue, moved, jobs_left, bytes_left = request.queue, 0, 2000, BYTE_BUDGET

-- The tenant that has waited longest comes last, so that its jobs end up at the front.
local function next_tenant()
  return redis.call(
    'ZRANGE', tenants_key(queue), '(' .. EMPTIED, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1]
end

local function merge(tenant)
  local list, jobs = tenant_list(queue, tenant), {}
  while jobs_left > 0 and bytes_left > 0 do
    local note, job = unpack(redis.call('LRANGE', list, '-2', '-1'))
    if not job then break end
    redis.call(PREPEND, pending_key(queue), job)
    redis.call('LTRIM', list, '0', '-3')
    local timestamp = timestamp_in(note)
    if timestamp then
      redis.pcall('HSET', runnable_since_key(queue), fingerprint(job), timestamp)
    end
    jobs[#jobs + 1], jobs_left, bytes_left = job, jobs_left - 1, bytes_left - #job
  end
  note_removal(queue, tenant, jobs)
  moved, jobs_left = moved + #jobs, jobs_left - TENANT_COST
end

return once(function()
  local tenant = next_tenant()
  while tenant and jobs_left > 0 and bytes_left > 0 do
    merge(tenant)
    tenant = next_tenant()
  end
  if moved > 0 then mark_active(queue) end
  local cursor = free_leaked_slots(queue, request.cursor)
  forget_if_idle(queue)
  return cjson.encode({moved, tenant and 1 or 0, tonumber(cursor)})
end)
