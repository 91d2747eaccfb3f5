#!lua flags=allow-oom
-- What some tenants of a queue have waiting, and what holds them back.
--
-- Guarantee: It writes nothing, and reads no job.
-- Inputs:
--   queue: its name
--   rules: the queue's, as lib/tenant_limits.lua describes them
--   bodies: the tenants' names
-- Result: JSON: for each, [its waiting jobs, the seconds that its next one has waited, the seconds
--   until its limit ends]. The last is false below the limits, and true if a job must end first.

local tenants_key = import('keys')
local now = import('clock')
local request = import('request')
local allowance = import('tenant_limits')
local tenant_list = import('tenant_lists')

local queue, rows = request.queue, {}
for index = 3, #ARGV do
  local tenant = ARGV[index]
  local since = tonumber(redis.call('ZSCORE', tenants_key(queue), tenant)) or now
  local _, opens_at = allowance(queue, tenant, request.rules, 1)
  rows[#rows + 1] = {
    redis.call('LLEN', tenant_list(queue, tenant)) / 2,
    math.max(now - since, 0) / 1000,
    opens_at == math.huge or opens_at ~= nil and (opens_at - now) / 1000,
  }
end
return cjson.encode(rows)
