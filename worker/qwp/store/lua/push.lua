#!lua
-- Push new jobs to one queue.
--
-- Guarantee: A call that is sent again pushes nothing, and gets the first answer. This script lacks
--   allow-oom, so a full Redis refuses it before it has written anything.
-- Inputs:
--   queue: its name
--   sender, call: as lib/receipts.lua takes them
--   delay: seconds to spend in `delayed`, or 0
--   unique_key: optional; push nothing if a job with this key is waiting
--   bodies: the jobs
-- Result: the id of the waiting job that has the same unique_key, or ''

local pending_key, delayed_key, runnable_since_key, unique_jobs_key = import('keys')
local queues_key = import('keys')
local BYTE_BUDGET = import('budget')
local APPEND, TO_OLDER, from_oldest = import('lists')
local mark_active = import('queues')
local once = import('receipts')
local request = import('request')
local fingerprint = import('fingerprint')
local schedule = import('waiting')

local queue, first = request.queue, ARGV[3]

local MAX_SEARCHED = 100000 -- entries of pending; LPOS takes a few milliseconds for so many

-- The Unix second in which a job joined pending, if that is known. A payload may have a created_at
-- too, so this takes the last one in the JSON.
local function joined_at(job)
  local since = redis.call('HGET', runnable_since_key(queue), fingerprint(job))
  if since then return math.floor(since / 1000) end
  return tonumber(string.match(string.sub(job, -200), '.*"created_at": ?"?([%d.]+)"?[,}]'))
end

-- Jobs leave oldest first, so a job that joined after those at the front is still in the list.
-- A job that PHP has put back keeps its old created_at, so ten are compared instead of one.
local function is_behind_the_front(job)
  local joined, bytes_left = joined_at(job), BYTE_BUDGET - #job
  for position = 0, 9 do
    if bytes_left <= 0 then return false end
    local other = redis.call('LINDEX', pending_key(queue), from_oldest(position))
    local ahead = joined_at(other)
    bytes_left = bytes_left - #other
    if not (joined and ahead and ahead < joined) then return false end
  end
  return true
end

-- A PHP worker takes a job without freeing its unique_key, so check that the job is still there.
-- When that cannot be told, say no: a job that is queued twice is better than one that never is.
local function still_waits(job)
  local pending = pending_key(queue)
  if redis.call('ZSCORE', delayed_key(queue), job) then return true end
  local long = redis.call('LLEN', pending) > MAX_SEARCHED
  return long and is_behind_the_front(job)
    or redis.call('LPOS', pending, job, 'RANK', TO_OLDER, 'MAXLEN', MAX_SEARCHED)
    or long and redis.call('LPOS', pending, job, 'RANK', -TO_OLDER, 'MAXLEN', MAX_SEARCHED)
end

return once(function()
  local duplicate = request.unique_key
    and redis.call('HGET', unique_jobs_key(queue), request.unique_key)
  if duplicate and still_waits(duplicate) then
    -- Our producers write the id just after the key, so the payload need not be parsed.
    return string.match(duplicate, '","id":"(%x+)"') or cjson.decode(duplicate).id
  end
  redis.call('SADD', queues_key, queue)
  if request.delay > 0 then
    for index = 3, #ARGV do schedule(queue, ARGV[index], request.delay) end
  else
    redis.call(APPEND, pending_key(queue), unpack(ARGV, 3))
    mark_active(queue)
  end
  if request.unique_key then
    redis.call('HSET', unique_jobs_key(queue), request.unique_key, first)
  end
  return ''
end)
