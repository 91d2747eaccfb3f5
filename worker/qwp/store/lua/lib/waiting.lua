-- A job's id comes early in its JSON, so the start tells jobs apart without hashing a large one.
local function fingerprint(job)
  return redis.sha1hex(string.sub(job, 1, 200) .. #job)
end

-- Put a job in pending, noting since when it has been runnable: its created_at no longer says.
local function enqueue(queue, job, push, since)
  redis.call(push, pending_key(queue), job)
  redis.call('HSET', runnable_since_key(queue), fingerprint(job), since)
end

-- Put a job at the back of pending, or in delayed for `delay` seconds.
local function schedule(queue, job, delay)
  if delay <= 0 then return enqueue(queue, job, APPEND, now) end
  -- Identical members would collapse into one. Trailing blanks leave the JSON's value alone.
  while redis.call('ZADD', delayed_key(queue), 'NX', now / 1000 + delay, job) == 0 do
    job = job .. (math.random(2) == 1 and ' ' or '\t')
  end
end

-- The job waits no longer, so its unique_key may be pushed again.
local function free_unique_key(queue, job)
  if not string.find(job, '^{"unique_key":') then return end
  local readable, fields = pcall(cjson.decode, job)
  local key = readable and tostring(fields.unique_key)
  if key and redis.call('HGET', unique_jobs_key(queue), key) == job then
    redis.call('HDEL', unique_jobs_key(queue), key)
  end
end
