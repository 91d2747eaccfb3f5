-- A retried or delayed job has a record of when it entered `pending`.
local runnable_since_key = import('keys')
local fingerprint = import('fingerprint')

-- Guarantee: The record is gone. It never raises.
-- Inputs:
--   queue: its name
--   job: the bytes of one that has just left `pending`
-- Result: that time in Unix ms, or nil if it had none
local function take_runnable_since(queue, job)
  local field = fingerprint(job)
  local since = tonumber((redis.pcall('HGET', runnable_since_key(queue), field)))
  if since then redis.call('HDEL', runnable_since_key(queue), field) end
  return since
end

export(take_runnable_since)
