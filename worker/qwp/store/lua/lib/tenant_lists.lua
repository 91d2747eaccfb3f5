-- Each tenant's waiting jobs, and the indexes over them.
--
-- A tenant's list starts with its oldest job, and has a note before each job: a letter, and the
-- Unix ms from which that job has waited. `tenants` scores each tenant by its first note, and each
-- tenant in it is either in `turns` or in `limited`. Taking one out of `turns` would walk that
-- list, so a tenant whose jobs were removed stays, scored EMPTIED, until its turn comes.
local tenant_jobs_key, tenants_key, turns_key, limited_key, tenant_slots_key = import('keys')
local tenant_running_key, sorted_unique_key, counters_key = import('keys')

-- A note's letter says where its time comes from.
local RECORDED = 'r' -- the job's runnable_since time
local PUT_BACK = '+' -- the same, for a job that a worker put back
local ESTIMATED = 'e' -- its created_at, or else when it was sorted
local DATED = 'd' -- when it was sorted; its created_at is a date, which only Python can read
local EMPTIED = 'inf'

-- Guarantee: No two pairs give the same text, whatever colons their names hold.
-- Inputs:
--   queue: its name
--   tenant: its name
-- Result: what stands for the pair in a key
local function tenant_id(queue, tenant)
  return #queue .. ':' .. queue .. ':' .. tenant
end

-- Guarantee: It is the same in every client, whichever end producers push to.
-- Inputs:
--   queue: its name
--   tenant: its name
-- Result: the key of the tenant's list
local function tenant_list(queue, tenant)
  local id = tenant_id(queue, tenant)
  return tenant_jobs_key(id)
end

-- Guarantee: It is what sorting took out of the runnable_since hash.
-- Inputs:
--   note: a job's
-- Result: the job's runnable_since timestamp, or nil if it had none
local function timestamp_in(note)
  local letter = string.sub(note, 1, 1)
  return letter == PUT_BACK and note or letter == RECORDED and string.sub(note, 2) or nil
end

-- Guarantee: Once no job waits in a tenant's list or holds a slot, nothing of the tenants is left.
-- Inputs:
--   queue: its name
-- Result: none
local function forget_if_idle(queue)
  if redis.call('ZCOUNT', tenants_key(queue), '-inf', '(' .. EMPTIED) > 0 then return end
  redis.call(
    'UNLINK', tenants_key(queue), turns_key(queue), limited_key(queue), sorted_unique_key(queue))
  redis.call('HDEL', counters_key(queue), 'sorted')
  if redis.call('EXISTS', tenant_slots_key(queue)) == 0 then
    redis.call('DEL', tenant_running_key(queue))
    redis.call('HDEL', counters_key(queue), 'tenancy')
  end
end

-- Guarantee: The jobs no longer count as waiting in those lists. Call it once `tenants` is right.
-- Inputs:
--   queue: its name
--   jobs: a list of the bytes of jobs that have left those lists
--   emptied: whether that may have emptied a list
-- Result: none
local function count_as_gone(queue, jobs, emptied)
  if redis.call('EXISTS', sorted_unique_key(queue)) == 1 then
    for index = 1, #jobs do
      if string.find(jobs[index], '^{"unique_key":') then
        redis.pcall('SREM', sorted_unique_key(queue), redis.sha1hex(jobs[index]))
      end
    end
  end
  if #jobs > 0 then redis.call('HINCRBY', counters_key(queue), 'sorted', '-' .. #jobs) end
  if emptied then forget_if_idle(queue) end
end

-- Guarantee: The indexes are right again, after jobs were removed other than in the tenant's turn.
-- Inputs:
--   queue: its name
--   tenant: its name
--   jobs: a list of their bytes
-- Result: none
local function note_removal(queue, tenant, jobs)
  local note = redis.call('LINDEX', tenant_list(queue, tenant), '0')
  if not note and redis.call('ZREM', limited_key(queue), tenant) == 1 then
    redis.call('ZREM', tenants_key(queue), tenant)
  else
    redis.call('ZADD', tenants_key(queue), 'XX', note and string.sub(note, 2) or EMPTIED, tenant)
  end
  count_as_gone(queue, jobs, not note)
end

-- Guarantee: It only reads.
-- Inputs:
--   queue: its name
-- Result: the tenant whose next job has waited longest, or nil; and since when, in Unix ms
local function longest_waiting(queue)
  local found = redis.call(
    'ZRANGE', tenants_key(queue), '-inf', '(' .. EMPTIED, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
  return found[1], tonumber(found[2])
end

export(RECORDED, PUT_BACK, ESTIMATED, DATED, EMPTIED, tenant_id, tenant_list, timestamp_in)
export(forget_if_idle, count_as_gone, note_removal, longest_waiting)
