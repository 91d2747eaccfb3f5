#!lua flags=allow-oom
-- Move due jobs from delayed to pending.
-- request: queues, limit    returns: JSON {now, moved (queue -> n), problems, wait? (ms to the next)}
-- include request
-- include waiting
-- include problems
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
  -- Notes on jobs that something else took, a PHP worker say, would otherwise stay for ever.
  if redis.call('EXISTS', pending_key(queue)) == 0 then redis.call('UNLINK', runnable_since_key(queue)) end
end

-- Starting anywhere keeps one queue's flood from holding up the others.
local queues = or_every_queue(request.queues)
for index = 1, #queues do
  local queue = queues[(now + index) % #queues + 1]
  local ok, failure = pcall(promote, queue)
  if not ok then reply.problems[queue] = describe_problem(queue, failure) end
end
return cjson.encode(reply)
