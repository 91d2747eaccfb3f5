#!lua flags=allow-oom
-- Look at queues that nobody is watching, for jobs that a bare LPUSH or ZADD has put there.
--
-- Guarantee: Each queue that has a pending job, one due within `horizon_ms`, a tenant's slot in
--   use or an audit due is marked active. No job is read, and fifty empty queues take one
--   command.
-- Inputs:
--   queues: names
--   horizon_ms: how far ahead to look for delayed jobs
--   forget_ms: marks older than this are removed
-- Result: none

local pending_key, delayed_key, active_key, tenants_key, tenant_slots_key = import('keys')
local open_key, counters_key = import('keys')
local now = import('clock')
local mark_active = import('queues')
local request = import('request')

local queues, horizon = request.queues, (now + request.horizon_ms) / 1000

local function is_audit_due(queue)
  return (tonumber((redis.pcall('HGET', counters_key(queue), 'audit_at'))) or math.huge) <= now
end

-- A `delayed` of the wrong type counts too, so that promote.lua reports it.
local function is_active(queue)
  return redis.call('EXISTS', pending_key(queue), tenants_key(queue), tenant_slots_key(queue)) > 0
    or redis.pcall('ZCOUNT', delayed_key(queue), '-inf', horizon) ~= 0
    or is_audit_due(queue)
end

for first = 1, #queues, 50 do
  local last, keys = math.min(first + 49, #queues), {}
  for index = first, last do
    local queue = queues[index]
    keys[#keys + 1], keys[#keys + 2] = pending_key(queue), delayed_key(queue)
    keys[#keys + 1], keys[#keys + 2] = tenants_key(queue), tenant_slots_key(queue)
    keys[#keys + 1] = open_key(queue)
  end
  if redis.call('EXISTS', unpack(keys)) > 0 then
    for index = first, last do
      if is_active(queues[index]) then mark_active(queues[index]) end
    end
  end
end
redis.call('ZREMRANGEBYSCORE', active_key, '-inf', now - request.forget_ms)
