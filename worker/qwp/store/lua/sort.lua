#!lua flags=allow-oom
-- Sort jobs from `pending` into their tenants' lists, while executors are busy.
--
-- Guarantee: A call stops at `limit` jobs or at the byte budget, and a broken queue does not hold
--   up the others.
-- Inputs:
--   queues: names
--   tenancy: queue -> its rules, as lib/tenant_limits.lua describes them; '' is for all others
--   limit: how many jobs to move at most
-- Result: a qwp.store.tenants.SortReply, as JSON
--   unfinished: the queues that have more to sort, unless there are none
--   problems: queue -> why it could not be used

local pending_key = import('keys')
local BYTE_BUDGET = import('budget')
local describe_problem = import('problems')
local add = import('reply')
local request = import('request')
local sort_pending = import('sorting')

local reply, jobs_left, bytes_left = {problems = {}}, request.limit, BYTE_BUDGET

local function sort(queue)
  if redis.call('EXISTS', pending_key(queue)) == 0 then return end
  if jobs_left > 0 and bytes_left > 0 then
    local rules = request.tenancy[queue] or request.tenancy['']
    local moved, bytes = sort_pending(queue, rules, jobs_left, bytes_left)
    jobs_left, bytes_left = jobs_left - moved, bytes_left - bytes
  end
  if jobs_left <= 0 or bytes_left <= 0 then add(reply, 'unfinished', queue) end
end

for _, queue in ipairs(request.queues) do
  local ok, failure = pcall(sort, queue)
  if not ok then reply.problems[queue] = describe_problem(queue, failure) end
end
return cjson.encode(reply)
