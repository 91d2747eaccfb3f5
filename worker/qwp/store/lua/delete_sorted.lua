#!lua flags=allow-oom
-- Delete jobs from many tenants' short lists at once.
--
-- Guarantee: As for delete_pending.lua. It looks for a job among the first 2,500 of its list, which
--   leaves room for those that workers have put back since the list was read.
-- Inputs:
--   queue: its name
--   sender, call: as lib/receipts.lua takes them
--   bodies: for each job, its tenant's name and then its bytes
-- Result: JSON: [how many jobs were deleted, and then the index, from 0, of each that was not]

local now = import('clock')
local end_jobs = import('endings')
local once = import('receipts')
local request = import('request')
local tenant_list, note_removal = import('tenant_lists')
local free_unique_key = import('unique')

local MAX_ENTRIES, TOMBSTONE = 2 * 2500, 'qwp:moved:' .. now
local queue = request.queue

-- Identical jobs are found oldest first. A job's index is odd, since its note comes before it.
local function find(list, job)
  local rank = (list.copies[job] or 0) + 1
  local index = redis.call('LPOS', list.key, job, 'RANK', rank, 'MAXLEN', MAX_ENTRIES)
  list.copies[job] = rank
  return index and index % 2 == 1 and index
end

local function remove(tenant, list)
  for _, index in ipairs(list.indexes) do
    redis.call('LSET', list.key, index - 1, TOMBSTONE)
    redis.call('LSET', list.key, index, TOMBSTONE)
  end
  redis.call('LREM', list.key, 2 * #list.jobs, TOMBSTONE)
  note_removal(queue, tenant, list.jobs)
end

return once(function()
  local lists, jobs, reply = {}, {}, {0}
  for at = 3, #ARGV, 2 do
    local tenant, job = ARGV[at], ARGV[at + 1]
    local list = lists[tenant]
      or {key = tenant_list(queue, tenant), copies = {}, jobs = {}, indexes = {}}
    local index = find(list, job)
    if index then
      lists[tenant], jobs[#jobs + 1] = list, job
      list.jobs[#list.jobs + 1], list.indexes[#list.indexes + 1] = job, index
    else
      reply[#reply + 1] = (at - 3) / 2
    end
  end
  end_jobs(queue, 'deleted', jobs)
  for tenant, list in pairs(lists) do remove(tenant, list) end
  for _, job in ipairs(jobs) do free_unique_key(queue, job) end
  reply[1] = #jobs
  return cjson.encode(reply)
end)
