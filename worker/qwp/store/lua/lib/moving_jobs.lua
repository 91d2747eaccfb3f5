-- Where a job is soon after a worker has taken, retried or returned it.
local pending_key, processing_key, delayed_key = import('keys')
local BYTE_BUDGET = import('budget')
local identify = import('followed')
local from_oldest = import('positions')
local KEEP_RESULT_MARK = import('mark')

local ENTRIES_PER_PLACE = 200

-- Guarantee: It stops at ENTRIES_PER_PLACE entries, or at a quarter of the byte budget.
-- Inputs:
--   ids: the list to which those of followed jobs are added
--   entry_at: a function of 0, 1, 2 and so on, which gives an entry, or nothing after the last
-- Result: none
local function add_ids(ids, entry_at)
  local bytes_left = BYTE_BUDGET / 4
  for position = 0, ENTRIES_PER_PLACE - 1 do
    local job = bytes_left > 0 and entry_at(position)
    if not job then return end
    bytes_left = bytes_left - #job
    if string.find(job, KEEP_RESULT_MARK, 1, true) then ids[#ids + 1] = identify(job) end
  end
end

-- Guarantee: It only reads: the newest entries of `processing`, both ends of `pending`, and the
--   soonest of `delayed`, all at one instant.
-- Inputs:
--   queue: its name
-- Result: the ids of the followed jobs among them that run, and of those that wait
local function glance(queue)
  local running, waiting, pending = {}, {}, pending_key(queue)
  add_ids(running, function(n)
    return redis.call('LINDEX', processing_key(queue), -1 - from_oldest(n))
  end)
  add_ids(waiting, function(n) return redis.call('LINDEX', pending, -1 - from_oldest(n)) end)
  add_ids(waiting, function(n) return redis.call('LINDEX', pending, from_oldest(n)) end)
  add_ids(waiting, function(n) return redis.call('ZRANGE', delayed_key(queue), n, n)[1] end)
  return running, waiting
end

export(glance)
