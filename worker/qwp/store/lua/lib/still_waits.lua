-- Whether the job that holds a unique_key still waits. PHP's workers do not free the key.
local pending_key, delayed_key, runnable_since_key, sorted_unique_key = import('keys')
local BYTE_BUDGET = import('budget')
local fingerprint = import('fingerprint')
local TO_OLDER = import('lists')
local from_oldest = import('positions')

local MAX_SEARCHED = 100000 -- entries of pending; LPOS takes a few milliseconds for so many

-- Guarantee: A payload may have a created_at too, so this takes the last one in the JSON.
-- Inputs:
--   queue: its name
--   job: its bytes
-- Result: the Unix second in which the job joined `pending`, if that is known
local function joined_at(queue, job)
  local since = redis.call('HGET', runnable_since_key(queue), fingerprint(job))
  if since then return math.floor(since / 1000) end
  return tonumber(string.match(string.sub(job, -200), '.*"created_at": ?"?([%d.]+)"?[,}]'))
end

-- Guarantee: Jobs leave oldest first, so if this is true, the job is still in the list. A job that
--   PHP has put back keeps its old created_at, so ten are compared instead of one.
-- Inputs:
--   queue: its name; its `pending` holds ten jobs or more
--   job: its bytes
-- Result: whether the job joined after those at the front
local function is_behind_the_front(queue, job)
  local joined, bytes_left = joined_at(queue, job), BYTE_BUDGET - #job
  for position = 0, 9 do
    if bytes_left <= 0 then return false end
    local other = redis.call('LINDEX', pending_key(queue), from_oldest(position))
    local ahead = joined_at(queue, other)
    bytes_left = bytes_left - #other
    if not (joined and ahead and ahead < joined) then return false end
  end
  return true
end

-- Guarantee: It only reads. When it cannot tell, it says no: a job that is queued twice is better
--   than one that never is.
-- Inputs:
--   queue: its name
--   job: its bytes, which start with its unique_key
-- Result: whether the job is in `delayed`, in `pending` or in its tenant's list
local function still_waits(queue, job)
  local pending = pending_key(queue)
  if redis.call('ZSCORE', delayed_key(queue), job) then return true end
  local long = redis.call('LLEN', pending) > MAX_SEARCHED
  return long and is_behind_the_front(queue, job)
    or redis.call('LPOS', pending, job, 'RANK', TO_OLDER, 'MAXLEN', MAX_SEARCHED)
    or long and redis.call('LPOS', pending, job, 'RANK', -TO_OLDER, 'MAXLEN', MAX_SEARCHED)
    or redis.call('SISMEMBER', sorted_unique_key(queue), redis.sha1hex(job)) == 1
end

export(still_waits)
