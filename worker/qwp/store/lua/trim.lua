#!lua flags=allow-oom
-- Count writes to a queue and, every so many, drop the oldest jobs of its overlong lists.
--
-- Guarantee: Every dropped job is counted and returned. A call stops at 500 jobs or after 4 MiB,
--   and says which lists it has not finished. Jobs in tenants' lists count as part of `pending`.
-- Inputs:
--   queue: its name
--   writes: how many jobs the caller has just written to it
--   check_every: the lengths are checked once in so many writes
--   threshold: a list with more jobs than this is trimmed
--   max_len: how many jobs a trimmed list keeps
--   unfinished: the last call's `unfinished`; those lists are trimmed even below the threshold
-- Result: {JSON, dropped job...}. The JSON has these fields, unless they would be empty:
--   dropped: the list that each job was in: 'pending', 'failed', 'exhausted' or 'delayed'
--   unfinished: the lists to go on with in another call

local pending_key, failed_key, exhausted_key, delayed_key, runnable_since_key = import('keys')
local counters_key, tenants_key = import('keys')
local BYTE_BUDGET = import('budget')
local end_jobs = import('endings')
local OLDEST = import('lists')
local from_oldest = import('positions')
local add = import('reply')
local request = import('request')
local fingerprint = import('fingerprint')
local tenant_list, note_removal, longest_waiting = import('tenant_lists')
local free_unique_key = import('unique')

local queue, reply, result = request.queue, {}, {''}
local jobs_left, bytes_left = 500, BYTE_BUDGET
local unfinished = {}
for _, kind in ipairs(request.unfinished) do unfinished[kind] = true end

if not next(unfinished) then
  local writes = redis.call('HINCRBY', counters_key(queue), 'writes', request.writes)
  if writes % request.check_every >= request.writes then return {'{}'} end
end

local function read_oldest(kind, key, position)
  if kind == 'delayed' then return redis.call('ZRANGE', key, position, position)[1] end
  return redis.call('LINDEX', key, from_oldest(position))
end

local function remove_oldest(kind, key, count)
  if kind == 'delayed' then
    redis.call('ZREMRANGEBYRANK', key, 0, count - 1)
  elseif OLDEST == 'LEFT' then
    redis.call('LTRIM', key, count, -1)
  else
    redis.call('LTRIM', key, 0, -1 - count)
  end
end

local function report(kind, job)
  free_unique_key(queue, job)
  add(reply, 'dropped', kind)
  result[#result + 1] = job
end

-- A created_at is in whole seconds, so several tenants' jobs may be the oldest. The one with the
-- most jobs is then likely to have caused the overflow.
local function tenant_to_trim()
  local chosen, since = longest_waiting(queue)
  local tied = chosen and redis.call(
    'ZRANGE', tenants_key(queue), since, since, 'BYSCORE', 'LIMIT', 0, 10) or {}
  local most = 0
  for _, tenant in ipairs(tied) do
    local length = redis.call('LLEN', tenant_list(queue, tenant))
    if length > most then chosen, most = tenant, length end
  end
  return chosen
end

-- These jobs are older than those still in `pending`. Returns how many it has dropped.
local function trim_tenants(excess)
  for dropped = 0, excess - 1 do
    local tenant = jobs_left > 0 and bytes_left > 0 and tenant_to_trim()
    if not tenant then return dropped end
    local jobs = redis.call('LRANGE', tenant_list(queue, tenant), 1, 1)
    end_jobs(queue, 'trimmed', jobs)
    redis.call('LTRIM', tenant_list(queue, tenant), 2, -1)
    note_removal(queue, tenant, jobs)
    if jobs[1] then report('pending', jobs[1]) end
    jobs_left, bytes_left = jobs_left - 1, bytes_left - #(jobs[1] or '')
  end
  return excess
end

local function trim(kind, key)
  local length = redis.pcall(kind == 'delayed' and 'ZCARD' or 'LLEN', key)
  if type(length) ~= 'number' then return end
  local sorted = kind == 'pending' and tonumber(redis.call('HGET', counters_key(queue), 'sorted'))
  length = length + (sorted or 0)
  if length <= request.threshold and not unfinished[kind] then return end
  local jobs, excess = {}, length - request.max_len
  if sorted then excess = excess - trim_tenants(excess) end
  for position = 0, excess - 1 do
    if jobs_left <= 0 or bytes_left <= 0 then
      add(reply, 'unfinished', kind)
      break
    end
    local job = read_oldest(kind, key, position)
    if not job then break end
    jobs[#jobs + 1] = job
    jobs_left, bytes_left = jobs_left - 1, bytes_left - #job
  end
  if #jobs == 0 then return end

  if kind == 'failed' or kind == 'exhausted' then
    end_jobs(queue, 'trimmed', jobs, false)
  else
    end_jobs(queue, 'trimmed', jobs)
  end
  remove_oldest(kind, key, #jobs)
  for _, job in ipairs(jobs) do
    if kind == 'pending' then redis.call('HDEL', runnable_since_key(queue), fingerprint(job)) end
    report(kind, job)
  end
end

trim('pending', pending_key(queue))
trim('failed', failed_key(queue))
trim('exhausted', exhausted_key(queue))
trim('delayed', delayed_key(queue))
result[1] = cjson.encode(reply)
return result
