-- Jobs that wait, in `pending` or `delayed`, and since when.
local pending_key, delayed_key, runnable_since_key = import('keys')
local now = import('clock')
local fingerprint = import('fingerprint')
local APPEND, PREPEND = import('lists')
local mark_active = import('queues')

-- Guarantee: The job is in `pending`, and its wait counts from `since` instead of its created_at.
-- Inputs:
--   queue: its name
--   job: its bytes
--   push: APPEND for the back of the queue, or PREPEND for the front
--   since: when it became runnable, in Unix ms
-- Result: none
local function enqueue(queue, job, push, since)
  redis.call(push, pending_key(queue), job)
  redis.call('HSET', runnable_since_key(queue), fingerprint(job), since)
  mark_active(queue)
end

-- Guarantee: The job is at the front of `pending`. Its time is now, with a plus sign to say that it
--   may have waited before. Every release reads that as a plain number.
-- Inputs:
--   queue: its name
--   job: its bytes
-- Result: none
local function put_back(queue, job)
  enqueue(queue, job, PREPEND, string.format('+%d', now))
end

-- Guarantee: It is false for every timestamp that the first release wrote.
-- Inputs:
--   timestamp: a value of the runnable_since hash
-- Result: whether put_back wrote it
local function was_put_back(timestamp)
  return string.sub(timestamp, 1, 1) == '+'
end

-- Guarantee: The job waits, even if `delayed` already holds one with the same bytes.
-- Inputs:
--   queue: its name
--   job: its bytes
--   delay: seconds to spend in `delayed`; with 0 it goes to the back of `pending`
-- Result: none
local function enqueue_after(queue, job, delay)
  if delay <= 0 then return enqueue(queue, job, APPEND, now) end
  -- A sorted set keeps identical members once. Trailing blanks make this one differ, and JSON
  -- ignores them.
  while redis.call('ZADD', delayed_key(queue), 'NX', now / 1000 + delay, job) == 0 do
    job = job .. (math.random(2) == 1 and ' ' or '\t')
  end
  mark_active(queue)
end

-- Guarantee: A job that is not yet due waits from now. So does one whose score, before 2001, is no
--   time.
-- Inputs:
--   due: a delayed job's score, in Unix ms
-- Result: the `since` with which it joins `pending`
local function due_since(due)
  return due >= 1e12 and math.min(math.floor(due), now) or now
end

export(due_since, enqueue, put_back, was_put_back, enqueue_after)
