-- Moving jobs that have not succeeded out of `processing`. Successes are in exchange.lua.
local pending_key, owners_key, queues_key, held_key, rate_key = import('keys')
local counters_key = import('keys')
local end_jobs = import('endings')
local APPEND = import('lists')
local describe_problem = import('problems')
local remove_from_processing = import('processing')
local mark_active = import('queues')
local add = import('reply')
local hold_as_suspect = import('suspects')
local return_to_tenant = import('tenant_returns')
local free_slots = import('tenant_slots')
local owner_of = import('tokens')
local put_back, schedule = import('waiting')

-- Guarantee: Only a job's owner moves it, and only once. If it raises, the job is still owned.
-- Inputs:
--   tenancy: as for return_to_tenant; false if the caller knows that the job has no tenant
--   queue: its name
--   token: the one under which the job was reserved
--   action: as in qwp.store.exchange.Settlement
--   body: the job as it is to be written; '' in a release keeps its bytes
--   delay: for a retry, in seconds
--   target: for a forward, the other queue's name
-- Result: whether the token still owned a job
local function settle(tenancy, queue, token, action, body, delay, target)
  local owners = owners_key(queue)
  local worker, _, reserved_at = owner_of(token)
  local job = redis.call('HGET', owners, token)
  if not job then
    redis.call('HDEL', held_key(worker), token)
    return false
  end
  local isolated = action == 'isolate' or action == 'isolate_worker'

  -- Scripts don't roll back, so the destination is written first. After it, nothing may fail.
  if action == 'retry' then
    schedule(queue, body, delay)
  elseif action == 'release' or action == 'unreserve' then
    local returned, unused_start = body ~= '' and body or job, action == 'unreserve' and reserved_at
    if not (tenancy and return_to_tenant(queue, returned, tenancy, unused_start)) then
      put_back(queue, returned)
    end
  elseif action == 'forward' then
    redis.call(APPEND, pending_key(target), body)
    redis.call('SADD', queues_key, target)
    mark_active(target)
  elseif isolated then
    hold_as_suspect(worker, queue, token, job, action == 'isolate_worker')
  elseif action == 'fail' then
    end_jobs(queue, 'failed', {body})
  else
    error('no such settlement: ' .. action)
  end
  if not isolated then remove_from_processing(queue, {job}, reserved_at) end
  -- Without this, the operator could not tell from the queue's counts that the job had been served.
  if action == 'retry' or action == 'forward' then
    redis.pcall('HINCRBY', counters_key(queue), 'moved_on', 1)
  end
  -- The job has not started, so it does not count towards a rate limit.
  if action == 'unreserve' then redis.pcall('LREM', rate_key(queue), 1, reserved_at) end
  redis.call('HDEL', owners, token)
  redis.call('HDEL', held_key(worker), token)
  if tenancy then pcall(free_slots, queue, {token}) end
  return true
end

-- Guarantee: A settlement that fails does not hold up the others. It never raises.
-- Inputs:
--   settlements: a list of settle's other arguments, each as a list
--   reply: the table to report in; it must have a table `problems`
--   tenancy: as for settle
-- Result: none, but the reply gains `refused` (tokens that own nothing), `stuck` (tokens to send
--   again) and `problems` (queue -> why)
local function settle_all(settlements, reply, tenancy)
  for _, settlement in ipairs(settlements) do
    local ok, result = pcall(settle, tenancy, unpack(settlement))
    if not ok then
      add(reply, 'stuck', settlement[2])
      reply.problems[settlement[1]] = describe_problem(settlement[1], result)
    elseif not result then
      add(reply, 'refused', settlement[2])
    end
  end
end

export(settle, settle_all)
