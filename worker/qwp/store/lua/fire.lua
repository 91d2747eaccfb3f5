#!lua flags=allow-oom
-- Queue a job for each of some schedules' ticks, or skip the tick if the last job still waits.
--
-- Guarantee: A tick is fired once, whoever asks and however often, and never early. A tick whose
--   queue is broken stays due. It runs on a full Redis, where a schedule adds one job at most.
-- Inputs:
--   ticks: a list of qwp.store.schedules._Tick
--   bodies: a job for each
-- Result: for each, 'queued' or 'skipped'; '' if the schedule has gone or no longer has that tick;
--   or else why its queue cannot be used

local schedule_key, ticks_key, unique_jobs_key, queues_key = import('keys')
local now = import('clock')
local set_next_tick = import('next_tick')
local describe_problem = import('problems')
local request = import('request')
local still_waits = import('still_waits')
local enqueue = import('waiting')

-- Returns whether the job was queued.
local function queue_unless_waiting(tick, job, last_unique, append)
  local queue = tick.queue
  local last = last_unique and redis.call('HGET', unique_jobs_key(queue), last_unique)
  if last and still_waits(queue, last) then return false end
  enqueue(queue, job, append, now)
  -- Scripts don't roll back, so nothing may fail now that the job is queued.
  local unique = 'schedule:' .. tick.id
  if last then redis.pcall('HDEL', unique_jobs_key(queue), last_unique) end
  redis.pcall('HSET', unique_jobs_key(queue), unique, job)
  redis.pcall('SADD', queues_key, queue)
  redis.call('HSET', schedule_key(tick.id), 'unique', unique, 'job_id', tick.job_id, 'ending', '')
  return true
end

local function fire(tick, job)
  local key, due = schedule_key(tick.id), tonumber(redis.call('ZSCORE', ticks_key, tick.id))
  if not due or (tick.at and (tick.at ~= due or due * 1000 > now)) then return '' end
  local job_id, unique, append = unpack(redis.call('HMGET', key, 'job_id', 'unique', 'append'))
  if job_id == tick.job_id then return 'queued' end -- a "run now" that is sent again
  local outcome = queue_unless_waiting(tick, job, unique, append) and 'queued' or 'skipped'
  if tick.at then
    if outcome == 'skipped' then redis.call('HINCRBY', key, 'skipped', 1) end
    redis.call('HSET', key, 'last_tick', tick.at, 'outcome', outcome, 'manual', 0)
    set_next_tick(tick.id, tick.queue, tick.following)
  elseif outcome == 'queued' then
    redis.call('HSET', key, 'last_tick', math.floor(now / 1000), 'outcome', outcome, 'manual', 1)
  end
  return outcome
end

local outcomes = {}
for index, tick in ipairs(request.ticks) do
  local ok, outcome = pcall(fire, tick, ARGV[index + 2])
  outcomes[index] = ok and outcome or describe_problem(tick.queue, outcome)
end
return outcomes
