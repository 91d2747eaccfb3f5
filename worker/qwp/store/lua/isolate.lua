#!lua flags=allow-oom
-- Give a suspect, which its supervisor holds, to the executor that was started for it.
--
-- Guarantee: It starts only under a live lease and within its queue's and its tenant's rate limits.
--   If the queue has been paused, it returns to the front of `pending` instead.
-- Inputs:
--   queue: its name
--   token: the one under which the supervisor holds it
--   executor: the new executor's number
--   position: for its new token: 0 if it has the whole worker to itself, otherwise 1
--   limits: the queue's rate limits, as lib/rates.lua takes them
--   rules: the queue's, as lib/tenant_limits.lua describes them; or false
--   keep: the worker's --keep-result, as text; or false
-- Result: {a qwp.store.exchange.Reply as JSON, the job if it is given}

local owners_key, held_key, worker_key, paused_key, rate_key, tenant_rate_key = import('keys')
local now = import('clock')
local is_live = import('leases')
local KEEP_RESULT_MARK = import('mark')
local within_rate_limits, record_starts = import('rates')
local may_start = import('record_starts')
local request = import('request')
local settle_all = import('settle')
local record_tenant_starts = import('tenant_limits')
local tenant_id = import('tenant_lists')
local tenant_of = import('tenant_names')
local pass_slot = import('tenant_slots')
local make_token, owner_of = import('tokens')

local queue, waiting, limits = request.queue, request.token, request.limits
local worker, _, reserved_at = owner_of(waiting)
local reply, job = {now = now, problems = {}}, nil
local tenant_rates = request.rules and request.rules.rates
local tenant = tenant_rates
  and tenant_of(redis.call('HGET', owners_key(queue), waiting) or '', request.rules.field)
local id = tenant and tenant_id(queue, tenant)

-- It took a start from the rate limits when it was reserved. If it runs, that start moves to now.
local function wait_for(starts, rates)
  return (select(2, within_rate_limits(starts, rates, 1, redis.call('LPOS', starts, reserved_at))))
end
local wait = wait_for(rate_key(queue), limits) or id and wait_for(tenant_rate_key(id), tenant_rates)

if redis.call('HEXISTS', worker_key(worker), 'call:' .. request.executor) == 0
  or not is_live(worker) then
  reply.state = 'unleased'
elseif redis.call('SISMEMBER', paused_key, queue) == 1 then
  settle_all({{queue, waiting, 'unreserve', ''}}, reply, {[queue] = request.rules}, true)
elseif wait then
  reply.wait = wait
else
  job = redis.call('HGET', owners_key(queue), waiting) or nil
end

if job then
  local token = make_token(worker, request.executor, 0, string.format('%d', now), request.position)
  redis.call('HSET', owners_key(queue), token, job)
  redis.call('HSET', held_key(worker), token, queue)
  redis.call('HDEL', owners_key(queue), waiting)
  redis.call('HDEL', held_key(worker), waiting)
  pass_slot(queue, waiting, token)
  redis.call('LREM', rate_key(queue), 1, reserved_at)
  if #limits > 0 then record_starts(rate_key(queue), limits, 1) end
  if tenant then
    redis.call('LREM', tenant_rate_key(id), 1, reserved_at)
    record_tenant_starts(queue, tenant, tenant_rates, 1)
  end
  local followed = request.keep or string.find(job, KEEP_RESULT_MARK, 1, true)
  local tenancy = {[queue] = request.rules}
  if followed and not may_start(queue, token, job, request.keep, tenancy, reply) then
    return {cjson.encode(reply)}
  end
  reply.taken = {{queue, {token}}}
end
return {cjson.encode(reply), job}
