#!lua flags=allow-oom
-- Read jobs that have an owner.
--
-- Guarantee: It writes nothing, and stops at the byte budget.
-- Inputs:
--   held: a list of {queue, token}
-- Result: the jobs, in that order, as far as it got; nil for a token that no longer owns one

local owners_key = import('keys')
local BYTE_BUDGET = import('budget')
local request = import('request')

local jobs, bytes = {}, 0
for index, each in ipairs(request.held) do
  if bytes >= BYTE_BUDGET then break end
  local queue = each[1]
  jobs[index] = redis.call('HGET', owners_key(queue), each[2])
  bytes = bytes + #(jobs[index] or '')
end
return jobs
