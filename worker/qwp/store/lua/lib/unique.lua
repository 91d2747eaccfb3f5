-- A job that was pushed with a unique_key holds that key while it waits.
local unique_jobs_key = import('keys')

-- Guarantee: If this job holds a unique_key, that key may be pushed again. It never raises.
-- Inputs:
--   queue: its name
--   job: the bytes of a job that no longer waits
-- Result: none
local function free_unique_key(queue, job)
  if not string.find(job, '^{"unique_key":') then return end
  local readable, fields = pcall(cjson.decode, job)
  local key = readable and tostring(fields.unique_key)
  if key and redis.pcall('HGET', unique_jobs_key(queue), key) == job then
    redis.call('HDEL', unique_jobs_key(queue), key)
  end
end

export(free_unique_key)
