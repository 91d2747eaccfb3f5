#!lua flags=allow-oom
-- Read jobs that have an owner.
--
-- Guarantee: It writes nothing. It stops at the byte budget, but answers for the first token.
-- Inputs:
--   held: a list of {queue, token}
-- Result: the jobs, in that order, as far as it got; nil for a token that no longer owns one

local owners_key = import('keys')
local BYTE_BUDGET = import('budget')
local request = import('request')

local jobs, bytes_left = {}, BYTE_BUDGET
for index, each in ipairs(request.held) do
  local queue, token = unpack(each)
  bytes_left = bytes_left - redis.call('HSTRLEN', owners_key(queue), token)
  if bytes_left < 0 and index > 1 then break end
  jobs[index] = redis.call('HGET', owners_key(queue), token)
end
return jobs
