#!lua
-- Push new jobs to one queue. Without allow-oom, a full Redis refuses the whole script.
-- request: queue, sender, call, delay, unique_key?    bodies: the jobs
-- returns: the id of the waiting job that has the same unique_key, or ''
-- include request
-- include waiting
local queue, first = request.queue, ARGV[3]

local call, reply = string.match(redis.call('GET', sender_key(request.sender)) or '0 ', '(%d+) (.*)')
if request.call <= tonumber(call) then return reply end

local MAX_SEARCHED = 100000 -- entries: a few milliseconds

-- The second in which a job joined pending, if it says. The field may also occur in its payload.
local function joined_at(job)
  local since = redis.call('HGET', runnable_since_key(queue), fingerprint(job))
  if since then return math.floor(since / 1000) end
  return tonumber(string.match(string.sub(job, -200), '.*"created_at": ?"?([%d.]+)"?[,}]'))
end

-- Jobs leave oldest first, so one that joined after those at the front has not had its turn. Ten
-- of them, because a job that PHP has put back is older than its place.
local function is_behind_the_front(job)
  local joined = joined_at(job)
  for position = 0, 9 do
    local ahead = joined_at(redis.call('LINDEX', pending_key(queue), from_oldest(position)))
    if not (joined and ahead and ahead < joined) then return false end
  end
  return true
end

-- Only our workers free a key, so make sure of its job. In doubt, queue twice rather than never.
local function still_waits(job)
  local pending = pending_key(queue)
  if redis.call('ZSCORE', delayed_key(queue), job) then return true end
  local long = redis.call('LLEN', pending) > MAX_SEARCHED
  return long and is_behind_the_front(job)
    or redis.call('LPOS', pending, job, 'RANK', TO_OLDER, 'MAXLEN', MAX_SEARCHED)
    or long and redis.call('LPOS', pending, job, 'RANK', -TO_OLDER, 'MAXLEN', MAX_SEARCHED)
end

local duplicate = request.unique_key and redis.call('HGET', unique_jobs_key(queue), request.unique_key)
if duplicate and still_waits(duplicate) then
  reply = cjson.decode(duplicate).id
else
  reply = ''
  redis.call('SADD', queues_key, queue)
  if request.delay > 0 then
    for index = 3, #ARGV do schedule(queue, ARGV[index], request.delay) end
  else
    redis.call(APPEND, pending_key(queue), unpack(ARGV, 3))
  end
  if request.unique_key then redis.call('HSET', unique_jobs_key(queue), request.unique_key, first) end
end
-- Resends end within seconds, so this may expire.
redis.call('SET', sender_key(request.sender), request.call .. ' ' .. reply, 'EX', 300)
return reply
