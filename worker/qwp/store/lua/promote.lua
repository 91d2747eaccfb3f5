#!lua flags=allow-oom
-- Move due jobs from `delayed` to `pending`, and mark the queues that have jobs as active.
--
-- Guarantee: No job moves before it is due, and none is read before it is nearly due. A call stops
--   at `limit` jobs or at the byte budget, and a broken queue does not hold up the others.
-- Inputs:
--   queues: names; none means every known queue, unless there are over `few`
--   few: a number of queues
--   limit: how many jobs to move at most
--   horizon_ms: how far ahead to look for the next job
-- Result: a qwp.store.queues.Promotion, as JSON
--   now: Unix ms
--   too_many: true if no queue was looked at, for that reason
--   moved: queue -> how many jobs
--   with_tenants: the queues that have jobs in tenants' lists or slots, unless there are none
--   audits: the queues whose audit is due, unless there are none
--   problems: queue -> why it could not be used
--   waits: queue -> ms until its next job is due, if that is within the horizon

local pending_key, delayed_key, runnable_since_key, queues_key = import('keys')
local tenants_key, tenant_slots_key, open_key, counters_key = import('keys')
local BYTE_BUDGET = import('budget')
local now = import('clock')
local APPEND = import('lists')
local describe_problem = import('problems')
local mark_active = import('queues')
local add = import('reply')
local request = import('request')
local enqueue, due_since = import('waiting')

local reply = {now = now, moved = {}, problems = {}, waits = {}}
local jobs_left, bytes_left = request.limit, BYTE_BUDGET
local horizon = (now + request.horizon_ms) / 1000

local function promote(queue)
  local delayed = delayed_key(queue)
  for _ = 1, redis.call('ZCOUNT', delayed, '-inf', horizon) do
    if jobs_left <= 0 or bytes_left <= 0 then
      reply.waits[queue] = redis.call('ZCOUNT', delayed, '-inf', now / 1000) > 0 and 0 or 10
      break
    end
    local job, score = unpack(redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES'))
    local due = math.max(tonumber(score) * 1000, 0)
    bytes_left = bytes_left - #job
    if due > now then
      reply.waits[queue] = due - now
      break
    end
    enqueue(queue, job, APPEND, due_since(due))
    redis.call('ZREM', delayed, job)
    jobs_left = jobs_left - 1
    reply.moved[queue] = (reply.moved[queue] or 0) + 1
  end
  -- EXISTS counts a key as often as it is named, so one command answers three questions. The
  -- sum has 1 for `pending`, 2 or 4 for tenants' lists and slots, and 6 for open records.
  local tenants, slots, open = tenants_key(queue), tenant_slots_key(queue), open_key(queue)
  local found = redis.call('EXISTS', pending_key(queue), tenants, tenants, slots, slots,
    open, open, open, open, open, open)
  if found >= 6 then
    local audit_at = tonumber(redis.call('HGET', counters_key(queue), 'audit_at'))
    if audit_at and audit_at <= now then add(reply, 'audits', queue) end
    found = found - 6
  end
  if found > 0 then mark_active(queue) end
  if found > 1 then add(reply, 'with_tenants', queue) end
  if found % 2 == 0 then
    -- A PHP worker takes a job without removing its runnable_since time. Once pending is empty, all
    -- the times that remain are such leftovers.
    redis.call('UNLINK', runnable_since_key(queue))
  end
end

local queues = request.queues
if #queues == 0 then
  reply.too_many = redis.call('SCARD', queues_key) > request.few
  if not reply.too_many then queues = redis.call('SMEMBERS', queues_key) end
end
-- One queue with many due jobs can use up a call's limit, so the clock picks which queue is first.
for index = 1, #queues do
  local queue = queues[(now + index) % #queues + 1]
  local ok, failure = pcall(promote, queue)
  if not ok then reply.problems[queue] = describe_problem(queue, failure) end
end
return cjson.encode(reply)
