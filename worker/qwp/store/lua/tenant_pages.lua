#!lua flags=allow-oom
-- Read the first jobs of many tenants' lists, since a call for each short list would be slow.
--
-- Guarantee: It writes nothing. It stops after the list that brings it to 2,000 jobs, or at the
--   byte budget, even within a list.
-- Inputs:
--   queue: its name
--   most: how many jobs to read of each list
--   skip_longer: whether to read none of a list that has more
--   bodies: the tenants' names
-- Result: for each tenant that it got to, and at least one: {its list's length, job...}

local BYTE_BUDGET = import('budget')
local request = import('request')
local tenant_list = import('tenant_lists')

local lists, jobs_left, bytes_left = {}, 2000, BYTE_BUDGET
for index = 3, #ARGV do
  local key = tenant_list(request.queue, ARGV[index])
  local length = redis.call('LLEN', key) / 2
  local list, wanted = {length}, math.min(length, request.most)
  if request.skip_longer and wanted < length then wanted = 0 end
  for number = 1, wanted do
    local job = redis.call('LINDEX', key, 2 * number - 1)
    list[number + 1], jobs_left, bytes_left = job, jobs_left - 1, bytes_left - #job
    if bytes_left <= 0 then break end
  end
  lists[#lists + 1] = list
  if jobs_left <= 0 or bytes_left <= 0 then break end
end
return lists
