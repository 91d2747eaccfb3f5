#!lua flags=allow-oom
-- Confirm that entries of `processing` have no owner among our workers: they are PHP's, running or
-- stranded.
--
-- Guarantee: A job that one of our workers owns is never confirmed or moved. Nor is an entry that
--   could not be told from such a job within the byte budget.
-- Inputs:
--   queue: its name
--   compared: token -> the number of the entry that has the same bytes as its job, or 0 for none
--   reclaim: whether to move the confirmed entries to the back of `pending`
--   bodies: the entries, oldest first, numbered from 1
-- Result: the numbers of those that are confirmed

local processing_key, owners_key = import('keys')
local BYTE_BUDGET = import('budget')
local now = import('clock')
local APPEND, TO_OLDER = import('lists')
local request = import('request')
local enqueue = import('waiting')

local queue = request.queue
local processing, owners = processing_key(queue), owners_key(queue)
local entries, bytes_left = {unpack(ARGV, 3)}, BYTE_BUDGET
local copies = {} -- entry -> how many with these bytes are accounted for
local sizes = {} -- an entry's size -> whether every running job of that size has been compared
for _, entry in ipairs(entries) do
  copies[entry], sizes[#entry], bytes_left = 0, true, bytes_left - #entry
end

-- Compare a job that was reserved after the caller had looked.
local function read_if_alike(token)
  local size = redis.call('HSTRLEN', owners, token)
  if not sizes[size] then return nil end
  if bytes_left <= 0 then
    sizes[size] = false
    return nil
  end
  bytes_left = bytes_left - size
  return redis.call('HGET', owners, token)
end

for _, token in ipairs(redis.call('HKEYS', owners)) do
  local number, job = request.compared[token]
  if number then job = entries[number] else job = read_if_alike(token) end
  if job and copies[job] then copies[job] = copies[job] + 1 end
end

local confirmed = {}
for number, entry in ipairs(entries) do
  local rank = -TO_OLDER * (copies[entry] + 1)
  if sizes[#entry] and redis.call('LPOS', processing, entry, 'RANK', rank) then
    confirmed[#confirmed + 1] = number
    if request.reclaim then
      enqueue(queue, entry, APPEND, now)
      redis.call('LREM', processing, -TO_OLDER, entry)
    else
      copies[entry] = copies[entry] + 1
    end
  end
end
return confirmed
