#!lua flags=allow-oom
-- Whose the running jobs are.
--
-- Guarantee: It writes nothing. It stops at the byte budget, but answers for the first token.
-- Inputs:
--   queue: its name
--   field: the payload's field that names the tenant
--   tokens: those under which the jobs were reserved
-- Result: for each of the first so many tokens, its job's tenant, or nil if it no longer owns one

local owners_key = import('keys')
local BYTE_BUDGET = import('budget')
local request = import('request')
local tenant_of = import('tenant_names')

local tenants, bytes_left = {}, BYTE_BUDGET
for number, token in ipairs(request.tokens) do
  if bytes_left <= 0 then break end
  local job = redis.call('HGET', owners_key(request.queue), token)
  tenants[number], bytes_left = job and tenant_of(job, request.field), bytes_left - #(job or '')
end
return tenants
