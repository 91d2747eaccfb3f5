-- Move a job that has not succeeded out of processing, if `token` still owns it. Returns whether.
local function settle(queue, token, action, body, delay, target)
  local owners = owners_key(queue)
  local job = redis.call('HGET', owners, token)
  if not job then return false end

  -- Scripts don't roll back, so the destination is written first. After it, nothing may fail.
  if action == 'retry' then
    schedule(queue, body, delay)
  elseif action == 'release' then
    enqueue(queue, body ~= '' and body or job, PREPEND, now)
  elseif action == 'forward' then
    redis.call(APPEND, pending_key(target), body)
    redis.call('SADD', queues_key, target)
  elseif action == 'fail' then
    end_jobs(queue, 'failed', {body})
  else
    error('no such settlement: ' .. action)
  end
  redis.pcall('LREM', processing_key(queue), TO_OLDER, job)
  redis.call('HDEL', owners, token)
  return true
end

-- Each settlement is {queue, token, action, body, delay, target}. Fills the reply's `refused`
-- (tokens that own nothing), `stuck` (tokens to send again) and `problems` (queue -> why).
local function settle_all(settlements, reply)
  for _, settlement in ipairs(settlements) do
    local ok, result = pcall(settle, unpack(settlement))
    if not ok then
      add(reply, 'stuck', settlement[2])
      reply.problems[settlement[1]] = describe_problem(settlement[1], result)
    elseif not result then
      add(reply, 'refused', settlement[2])
    end
  end
end
