-- Moving jobs that have not succeeded out of `processing`. Successes are in exchange.lua.
local pending_key, owners_key, queues_key, held_key, rate_key = import('keys')
local counters_key, open_key = import('keys')
local now = import('clock')
local end_jobs = import('endings')
local APPEND = import('lists')
local KEEP_RESULT_MARK = import('mark')
local describe_problem = import('problems')
local remove_from_processing = import('processing')
local mark_active = import('queues')
local add = import('reply')
local hold_as_suspect = import('suspects')
local tenant_under, give_start_back, return_to_tenant = import('tenant_returns')
local free_slots = import('tenant_slots')
local owner_of = import('tokens')
local put_back, enqueue_after = import('waiting')

-- Guarantee: Only a job's owner moves it, and only once. If it raises, the job is still owned.
--   Its record moves with it, and one that has been cancelled ends so, whatever was asked.
-- Inputs:
--   tenancy: as for tenant_under; false if the caller knows that the job has no tenant
--   by_default: whether the job may have a record without asking for one, from --keep-result
--   settlement: a qwp.store.exchange.Settlement, as a list; it may stop after `action`
-- Result: the action that was taken, or false if the token owned no job
local function settle(tenancy, by_default, settlement)
  local queue, token, action, body, delay, target, reason, report = unpack(settlement)
  local owners = owners_key(queue)
  local worker, _, reserved_at = owner_of(token)
  local job = redis.call('HGET', owners, token)
  if not job then
    redis.call('HDEL', held_key(worker), token)
    return false
  end
  body = body ~= '' and body or job
  local isolated = action == 'isolate' or action == 'isolate_worker'
  local unstarted = action == 'unreserve' or action == 'drop'
  local tenant = tenancy and (unstarted or action == 'release')
    and tenant_under(queue, job, tenancy)
  if tenant and unstarted then give_start_back(queue, tenant, reserved_at) end

  local record, note_return
  if string.find(job, KEEP_RESULT_MARK, 1, true)
    or by_default and redis.call('EXISTS', open_key(queue)) == 1 then
    local is_cancelled, note_progress, record_of, return_record = import('record_moves')
    record, note_return = record_of(job), return_record
    if record and report then note_progress(token, report) end
    if record and is_cancelled(record) then action, isolated = 'cancel', false end
    if record and record.marked then body = record.marked(body) end
  end

  -- Scripts don't roll back, so the destination is written first. After it, nothing may fail.
  if action == 'retry' then
    enqueue_after(queue, body, delay)
  elseif action == 'release' or action == 'unreserve' then
    if not (tenant and return_to_tenant(queue, tenant, body)) then put_back(queue, body) end
  elseif action == 'forward' then
    redis.call(APPEND, pending_key(target), body)
    redis.call('SADD', queues_key, target)
    mark_active(target)
  elseif isolated then
    hold_as_suspect(worker, queue, token, job, action == 'isolate_worker')
  elseif action == 'fail' then
    end_jobs(queue, 'failed', {body}, record and {{record.id, 'error', reason}} or false)
  elseif action == 'cancel' or action == 'drop' then
    action = 'cancel'
    end_jobs(queue, 'cancelled', {job}, record and {{record.id}} or false)
  else
    error('no such settlement: ' .. action)
  end
  if record and action ~= 'fail' and action ~= 'cancel' then
    pcall(note_return, record, action == 'forward' and target or queue, delay or 0, reason or '')
  end
  if not isolated then remove_from_processing(queue, {job}, now - reserved_at) end
  -- Without this, the operator could not tell from the queue's counts that the job had been served.
  if action == 'retry' or action == 'forward' then
    redis.pcall('HINCRBY', counters_key(queue), 'moved_on', 1)
  end
  -- The job has not started, so it does not count towards a rate limit.
  if unstarted then redis.pcall('LREM', rate_key(queue), 1, reserved_at) end
  redis.call('HDEL', owners, token)
  redis.call('HDEL', held_key(worker), token)
  if tenancy then pcall(free_slots, queue, {token}) end
  return action
end

-- Guarantee: A settlement that fails does not hold up the others. It never raises.
-- Inputs:
--   settlements: a list of them, as settle takes them
--   reply: the table to report in; it must have a table `problems`
--   tenancy: as for settle
--   by_default: as for settle
-- Result: none, but the reply gains `refused` (tokens that own nothing), `stuck` (tokens to send
--   again), `cancelled` (tokens whose jobs have ended so) and `problems` (queue -> why)
local function settle_all(settlements, reply, tenancy, by_default)
  for _, settlement in ipairs(settlements) do
    local ok, result = pcall(settle, tenancy, by_default, settlement)
    if not ok then
      add(reply, 'stuck', settlement[2])
      reply.problems[settlement[1]] = describe_problem(settlement[1], result)
    elseif not result then
      add(reply, 'refused', settlement[2])
    elseif result == 'cancel' then
      add(reply, 'cancelled', settlement[2])
    end
  end
end

export(settle, settle_all)
