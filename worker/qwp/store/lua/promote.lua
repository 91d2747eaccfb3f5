#!lua flags=allow-oom
-- Move due jobs from `delayed` to `pending`.
--
-- Guarantee: No job moves before it is due. A call stops at `limit` jobs or after 4 MiB, and a
--   broken queue does not hold up the others.
-- Inputs:
--   queues: names; none means every known queue
--   limit: how many jobs to move at most
-- Result: a qwp.store.queues.Promotion, as JSON
--   now: Unix ms
--   moved: queue -> how many jobs
--   problems: queue -> why it could not be used
--   wait: ms until the next job is due, up to a minute; absent if no job is delayed

local pending_key, delayed_key, runnable_since_key = import('keys')
local now = import('clock')
local APPEND = import('lists')
local describe_problem = import('problems')
local or_every_queue = import('queues')
local request = import('request')
local enqueue = import('waiting')

local reply, budget = {now = now, moved = {}, problems = {}}, request.limit
local bytes = 4 * 1048576

local function promote(queue)
  local delayed = delayed_key(queue)
  while true do
    local job, score = unpack(redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES'))
    if not job then break end
    local due = math.max(tonumber(score) * 1000, 0)
    if due > now or budget <= 0 or bytes <= 0 then
      reply.wait = math.min(reply.wait or 60000, math.max(due - now, 0))
      break
    end
    enqueue(queue, job, APPEND, due > 0 and math.floor(due) or now)
    redis.call('ZREM', delayed, job)
    budget, bytes = budget - 1, bytes - #job
    reply.moved[queue] = (reply.moved[queue] or 0) + 1
  end
  -- A PHP worker takes a job without removing its runnable_since time. Once pending is empty, all
  -- the times that remain are such leftovers.
  if redis.call('EXISTS', pending_key(queue)) == 0 then
    redis.call('UNLINK', runnable_since_key(queue))
  end
end

-- One queue with many due jobs can use up a call's limit, so the clock picks which queue is first.
local queues = or_every_queue(request.queues)
for index = 1, #queues do
  local queue = queues[(now + index) % #queues + 1]
  local ok, failure = pcall(promote, queue)
  if not ok then reply.problems[queue] = describe_problem(queue, failure) end
end
return cjson.encode(reply)
