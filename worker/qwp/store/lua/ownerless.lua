#!lua flags=allow-oom
-- List the oldest entries of `processing` that none of our workers owns: PHP's, running or
-- stranded.
--
-- Guarantee: A job that one of our workers owns is never listed or moved.
-- Inputs:
--   queue: its name
--   limit: how many entries to list at most
--   reclaim: whether to move them to the back of `pending`
-- Result: the entries, oldest first

local processing_key, owners_key = import('keys')
local now = import('clock')
local APPEND, TO_OLDER, from_oldest = import('lists')
local request = import('request')
local enqueue = import('waiting')

local queue, processing = request.queue, processing_key(request.queue)
local owned, found = {}, {}
local jobs = redis.call('HVALS', owners_key(queue))
for _, job in ipairs(jobs) do owned[job] = (owned[job] or 0) + 1 end

for position = 0, #jobs + request.limit - 1 do
  local job = redis.call('LINDEX', processing, from_oldest(position))
  if not job or #found == request.limit then break end
  if (owned[job] or 0) > 0 then owned[job] = owned[job] - 1 else found[#found + 1] = job end
end
for _, job in ipairs(request.reclaim and found or {}) do
  enqueue(queue, job, APPEND, now)
  redis.call('LREM', processing, -TO_OLDER, job)
end
return found
