#!lua flags=allow-oom
-- Read running jobs, to show them.
--
-- Guarantee: It writes nothing. It stops at the byte budget, but answers for the first token.
-- Inputs:
--   queue: its name
--   tokens: those under which the jobs were reserved
-- Result: for each of the first so many tokens, its job, or nil if it no longer owns one

local owners_key = import('keys')
local BYTE_BUDGET = import('budget')
local request = import('request')

local owners, jobs, bytes_left = owners_key(request.queue), {}, BYTE_BUDGET
for number, token in ipairs(request.tokens) do
  bytes_left = bytes_left - redis.call('HSTRLEN', owners, token)
  if bytes_left < 0 and number > 1 then break end
  jobs[number] = redis.call('HGET', owners, token)
end
return jobs
