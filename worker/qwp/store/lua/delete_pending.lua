#!lua flags=allow-oom
-- Delete jobs from anywhere in `pending` or in a tenant's list, in place.
--
-- Guarantee: It deletes only the given jobs, each at most once, and only if it still waits. The
--   others keep their order, and are never out of the list. Deleted jobs are counted, and free
--   their unique keys. A job that has shifted too far to be found within the budget stays.
-- Inputs:
--   queue: its name
--   tenant: whose list, as lib/pending_lists.lua takes it
--   sender, call: as lib/receipts.lua takes them
--   first: the position of the first job when it was read
--   last: that of the last job
--   bodies: the entry that was just before the first job, or '' if none was; then the jobs
-- Result: JSON: [how many jobs were deleted, and then the index, from 0, of each that was not]

local runnable_since_key = import('keys')
local BYTE_BUDGET = import('budget')
local now = import('clock')
local end_jobs = import('endings')
local fingerprint = import('fingerprint')
local open_pending = import('pending_lists')
local once = import('receipts')
local request = import('request')
local note_removal = import('tenant_lists')
local free_unique_key = import('unique')

local MAX_SHIFT, TOMBSTONE = 10000, 'qwp:moved:' .. now
local queue, predecessor = request.queue, ARGV[3]
local list = open_pending(queue, request.tenant)
local length, read = list.length, list.read

-- Workers have taken jobs since these were read, which has brought them nearer the old end.
local function find_first()
  local from, bytes_left = math.min(request.first, length), BYTE_BUDGET
  for position = from, 1, -1 do
    if from - position > MAX_SHIFT or (bytes_left <= 0 and from - position > 1) then return nil end
    local entry, cost = read(position - 1, -1)
    if entry == predecessor then return position end
    bytes_left = bytes_left - cost
  end
  return 0
end

-- Identical jobs are found oldest first.
local function find_all(wanted)
  local jobs, positions, first, bytes_left = {}, {}, find_first(), 2 * BYTE_BUDGET
  if not first then return jobs, positions end
  for position = first, math.min(first + request.last - request.first, length - 1) do
    local entry, cost = read(position, 1)
    if (wanted[entry] or 0) > 0 then
      wanted[entry] = wanted[entry] - 1
      jobs[#jobs + 1], positions[#jobs + 1] = entry, position
    end
    bytes_left = bytes_left - cost
    if bytes_left <= 0 then break end
  end
  return jobs, positions
end

-- An LREM for each job would walk the list each time, so the jobs are overwritten with a tombstone,
-- and one LREM, from the nearer end, removes them all.
local function remove(positions)
  for _, position in ipairs(positions) do
    for at = position * list.width, (position + 1) * list.width - 1 do
      redis.call('LSET', list.key, list.to_older == 1 and -1 - at or at, TOMBSTONE)
    end
  end
  local direction = positions[1] < length / 2 and -list.to_older or list.to_older
  redis.call('LREM', list.key, direction * #positions * list.width, TOMBSTONE)
end

return once(function()
  local wanted = {}
  for index = 4, #ARGV do wanted[ARGV[index]] = (wanted[ARGV[index]] or 0) + 1 end
  local jobs, positions = find_all(wanted)
  end_jobs(queue, 'deleted', jobs)
  if #jobs > 0 then remove(positions) end
  if list.tenant then note_removal(queue, list.tenant, jobs) end

  local runnable_since = runnable_since_key(queue)
  local any_runnable_since = redis.call('EXISTS', runnable_since) == 1
  for _, job in ipairs(jobs) do
    free_unique_key(queue, job)
    if any_runnable_since then redis.pcall('HDEL', runnable_since, fingerprint(job)) end
  end

  local reply = {#jobs}
  for index = #ARGV, 4, -1 do
    if wanted[ARGV[index]] > 0 then
      wanted[ARGV[index]] = wanted[ARGV[index]] - 1
      reply[#reply + 1] = index - 4
    end
  end
  return cjson.encode(reply)
end)
