#!lua flags=allow-oom
-- An executor's one call: settle the jobs that it has finished, and reserve for its free slots.
--
-- Guarantee: A job is settled only by its owner, and reserved only under a live lease by a worker
--   that is not asked to stand by or restart. A call that is sent again reserves nothing, and
--   returns the jobs that the executor already owns. A broken queue does not hold up the others.
-- Inputs:
--   consumer: what is the same in every call. Like the request, it is a list, to decode faster.
--     worker: its id
--     executor: its number within the worker, as text
--     pool, pod: their names, or ''
--     queues: the names of those to reserve from, in order
--     limits: queue -> {jobs, ms}: at most so many jobs start in so long
--     fair: whether queues take turns, instead of the first being emptied first
--     serves_all: whether to report how many queues are known, so that a new one is noticed
--     max_bytes: a larger job goes straight to `failed`
--   call: this call's number, as text; it grows with each new call
--   want: how many jobs to reserve at most
--   next_queue: the index, from 0, of the queue at which fair order starts
--   audit: whether to return the jobs that the executor already owns as well
--   done: queue -> the tokens of jobs that succeeded
--   settlements: for all other finished jobs, as lib/settle.lua takes them
-- Result: {a qwp.store.exchange.Reply as JSON, job...}. The Reply's `taken` has each job's queue
--   and token, in the same order.

local pending_key, processing_key, owners_key, runnable_since_key, rate_key = import('keys')
local worker_key, queues_key, paused_key = import('keys')
local now, time = import('clock')
local end_jobs = import('endings')
local is_live = import('leases')
local NEWEST, OLDEST, APPEND, from_oldest = import('lists')
local describe_problem = import('problems')
local add = import('reply')
local request = import('request')
local settle, settle_all = import('settle')
local is_on_standby = import('standby')
local make_token, tokens_of = import('tokens')
local fingerprint, free_unique_key = import('waiting')

local consumer, call, want, next_queue, audit, done, settlements = unpack(request)
local worker, executor, pool, pod, queues, limits, fair, serves_all, max_bytes = unpack(consumer)
-- This runs for every job, and Redis takes as long to print a number as to run a command. So
-- numbers that end up in commands or tokens are kept as text.
local now_text = time[1] .. string.sub('00000' .. time[2], -6, -4)
local reply, result = {now = now_text, problems = {}}, {''}

-- Most jobs succeed, and settling a queue's successes together is several times cheaper.
local function acknowledge(queue, tokens)
  local owners, processing = owners_key(queue), processing_key(queue)
  local jobs = redis.call('HMGET', owners, unpack(tokens))
  for index = #jobs, 1, -1 do
    if not jobs[index] then
      add(reply, 'refused', tokens[index])
      table.remove(jobs, index)
    end
  end
  end_jobs(queue, 'succeeded', jobs)
  -- LREM walks the list, and entries that PHP has stranded gather at its old end. Searching from
  -- the new end, for the newest job first, keeps each walk short.
  local direction = NEWEST == 'LEFT' and '1' or '-1'
  for index = #jobs, 1, -1 do redis.pcall('LREM', processing, direction, jobs[index]) end
  redis.call('HDEL', owners, unpack(tokens))
end

-- How many of `count` more starts the queue's rate limit allows now.
local function within_rate_limit(queue, count)
  local limit = limits[queue]
  if not limit then return count end
  for allowed = 0, math.min(count, limit[1]) - 1 do
    local started = redis.call('LINDEX', rate_key(queue), limit[1] - 1 - allowed)
    if started and started + limit[2] > now then
      if allowed == 0 then
        reply.wait = math.min(reply.wait or math.huge, started + limit[2] - now)
      end
      return allowed
    end
  end
  return math.min(count, limit[1])
end

-- A retried job carries its last error, so it may be this much larger than a new job may be.
local RETRY_ALLOWANCE_BYTES = 65536

-- A job over the size limit is failed here and never sent, so it cannot use up a worker's memory.
local function fail_oversized(queue, token, job)
  local reason = 'the job is ' .. #job .. ' bytes, over the limit of ' .. max_bytes
  settle(queue, token, 'fail', cjson.encode({
    id = redis.sha1hex(token), queue = queue, job = '', unreadable = true, raw = job,
    last_error = reason, failed_at = math.floor(now / 1000),
  }))
  add(reply, 'oversized', {queue, reason})
end

-- Returns the jobs that it moved, oldest first.
local function move_to_processing(queue, pending, count)
  local processing = processing_key(queue)
  if count == 1 then return {redis.call('LMOVE', pending, processing, OLDEST, NEWEST) or nil} end
  local first, last = from_oldest(0), from_oldest(count - 1)
  local jobs = redis.call('LRANGE', pending, math.min(first, last), math.max(first, last))
  if #jobs == 0 then return jobs end
  for index = 1, OLDEST == 'RIGHT' and #jobs / 2 or 0 do
    jobs[index], jobs[#jobs + 1 - index] = jobs[#jobs + 1 - index], jobs[index]
  end
  redis.call(APPEND, processing, unpack(jobs))
  if OLDEST == 'LEFT' then
    redis.call('LTRIM', pending, #jobs, '-1')
  else
    redis.call('LTRIM', pending, '0', -1 - #jobs)
  end
  return jobs
end

-- When a retried or delayed job entered pending, in ms. For any other job, nil.
local function pop_runnable_since(queue, job)
  local field = fingerprint(job)
  local since = redis.call('HGET', runnable_since_key(queue), field)
  if since then redis.call('HDEL', runnable_since_key(queue), field) end
  return tonumber(since)
end

local reserved = 0

-- Reserve up to `count` of the queue's oldest jobs. Returns whether it may have more to give.
local function take(queue, count)
  local pending = pending_key(queue)
  -- Of many queues most are empty, so find that out with one command.
  if #queues > 1 and redis.call('EXISTS', pending) == 0 then return false end
  local open = not reply.problems[queue] and redis.call('SISMEMBER', paused_key, queue) == 0
  count = open and within_rate_limit(queue, count) or 0
  if count == 0 then return add(reply, 'closed', queue) end
  local jobs = move_to_processing(queue, pending, count)
  if #jobs == 0 then return false end

  local owned = {}
  for index = 1, #jobs do
    owned[2 * index - 1] = make_token(worker, executor, call, now_text, reserved + index)
    owned[2 * index] = jobs[index]
  end
  redis.call('HSET', owners_key(queue), unpack(owned))
  reserved = reserved + #jobs

  local limit = limits[queue]
  local any_runnable_since = redis.call('EXISTS', runnable_since_key(queue)) == 1
  local tokens = {}
  for index = 1, #jobs do
    local token, job = owned[2 * index - 1], jobs[index]
    local since = any_runnable_since and pop_runnable_since(queue, job)
    if since then
      reply.runnable_since = reply.runnable_since or {}
      reply.runnable_since[token] = since
    end
    if limit then redis.call('LPUSH', rate_key(queue), now_text) end
    if #job > max_bytes + (since and RETRY_ALLOWANCE_BYTES or 0) then
      local ok, failure = pcall(fail_oversized, queue, token, job)
      if not ok then reply.problems[queue] = describe_problem(queue, failure) end
    else
      free_unique_key(queue, job)
      if #tokens == 0 then add(reply, 'taken', {queue, tokens}) end
      tokens[#tokens + 1], result[#result + 1] = token, job
    end
  end
  if limit then redis.call('LTRIM', rate_key(queue), 0, limit[1] - 1) end
  return #jobs == count
end

-- Fair order gives each queue that still has jobs an equal share, starting after the last served.
local function reserve()
  local open, finished, index = #queues, {}, fair and next_queue or 0
  while reserved < want and open > 0 do
    local queue, before = queues[index % #queues + 1], reserved
    if not finished[queue] then
      local share = fair and math.ceil((want - reserved) / open) or want - reserved
      local ok, more = pcall(take, queue, share)
      if not ok then
        reply.problems[queue] = describe_problem(queue, more)
        add(reply, 'closed', queue)
      end
      if reserved > before and #queues > 1 then reply.next_queue = (index + 1) % #queues end
      if not (ok and more) then finished[queue], open = true, open - 1 end
    end
    if fair or finished[queue] then index = index + 1 end
  end
end

local function return_owned_jobs()
  for _, queue in ipairs(queues) do
    for _, token in ipairs(tokens_of(worker, executor, queue)) do
      local job = redis.call('HGET', owners_key(queue), token)
      if #job > max_bytes + RETRY_ALLOWANCE_BYTES then
        pcall(fail_oversized, queue, token, job)
      else
        add(reply, 'taken', {queue, {token}})
        result[#result + 1] = job
      end
    end
  end
end

-- The heartbeat holds each executor's latest call number. The supervisor adds that field when it
-- starts the executor and removes it when the executor ends, so a late call reserves nothing.
local heartbeat, call_field = worker_key(worker), 'call:' .. executor
local latest, restart = unpack(redis.call('HMGET', heartbeat, call_field, 'restart'))
local repeated = latest and tonumber(call) <= tonumber(latest)

for queue, tokens in pairs(done) do acknowledge(queue, tokens) end
settle_all(settlements, reply)
-- When a call is sent again, its tokens own nothing because the first sending settled them.
if repeated then reply.refused = nil end
if repeated or audit then return_owned_jobs() end

if repeated then
  reply.state = 'repeated'
elseif restart then
  reply.state = 'restart'
elseif not latest or not is_live(worker) then
  reply.state = 'unleased'
elseif is_on_standby(pool, pod) then
  reply.state = 'standby'
else
  reserve()
end

if latest and not repeated then
  if reserved > 0 or next(done) or #settlements > 0 then
    redis.call('HSET', heartbeat, call_field, call, 'active', now_text)
  else
    redis.call('HSET', heartbeat, call_field, call)
  end
end
if serves_all then reply.known_queues = redis.call('SCARD', queues_key) end
result[1] = cjson.encode(reply)
return result
