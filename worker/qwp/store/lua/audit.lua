#!lua flags=allow-oom
-- A step of an audit, which looks for the jobs of the open records that are due.
--
-- Guarantee: One caller at a time gets a queue's audit, unless that one falls silent. A record that
--   has been seen, or whose job we have moved back, since the audit began is not given up.
-- Inputs:
--   queue: its name
--   step: 'claim', 'seen', 'seen in processing', 'glance', 'give up' or 'finish'
--   began: what the claim answered
--   ids: for the two kinds of `seen`, those of the jobs that were
--   pause_ms: for `finish`, the least time until the next audit
-- Result: For `claim`, the time in Unix ms, or 0 if there is nothing to do. For the others, 1 if
--   records that were due at the beginning are left, or else 0.

local open_key, record_key, counters_key = import('keys')
local now = import('clock')
local give_up = import('lost_jobs')
local AUDIT_AFTER_MS, record_time, audit_time = import('records')
local request = import('request')

-- A PHP worker that dies leaves its job in `processing` for good.
local HELD_BY_PHP_MS = 3600000

local queue, step = request.queue, request.step
local open = open_key(queue)
local audit_at = tonumber(redis.call('HGET', counters_key(queue), 'audit_at'))
if not audit_at then return 0 end

local function next_audit_in(ms)
  redis.call('HSET', counters_key(queue), 'audit_at', string.format('%d', now + ms))
end

local function any_due(by)
  return redis.call('ZCOUNT', open, '-inf', string.format('%d', by)) > 0
end

local function is_abandoned(id)
  if not redis.call('ZSCORE', open, id) or redis.call('EXISTS', record_key(id)) == 0 then
    return false
  end
  local since, last_seen = unpack(redis.call('HMGET', record_key(id), 'held_since', 'held_at'))
  -- If audits have not found it there for long, it has been away, and this is another attempt.
  if not since or now - last_seen > HELD_BY_PHP_MS / 4 then since = record_time end
  redis.call('HSET', record_key(id), 'held_since', since, 'held_at', record_time)
  return now - since > HELD_BY_PHP_MS
end

local function note_seen(ids, in_processing)
  local scored = {}
  for _, id in ipairs(ids) do
    if not (in_processing and is_abandoned(id)) then
      scored[#scored + 1], scored[#scored + 2] = audit_time, id
    end
  end
  if #scored > 0 then redis.call('ZADD', open, 'XX', 'GT', unpack(scored)) end
end

if step == 'claim' and audit_at > now then return 0 end
if redis.call('EXISTS', open) == 0 then
  redis.call('HDEL', counters_key(queue), 'audit_at')
  return 0
end
next_audit_in(math.max(request.pause_ms or 0, AUDIT_AFTER_MS))
if step == 'claim' then return any_due(now) and now or 0 end
if step == 'give up' then return give_up(queue, string.format('%d', request.began)) and 1 or 0 end
if step == 'glance' then
  local glance = import('moving_jobs')
  local running, waiting = glance(queue)
  note_seen(running, true)
  note_seen(waiting, false)
end
note_seen(request.ids or {}, step == 'seen in processing')
return any_due(request.began) and 1 or 0
