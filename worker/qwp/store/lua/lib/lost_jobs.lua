-- PHP and the first release take jobs without telling their records, and producers die in mid-push.
local record_key, open_key, owners_key, tenants_key = import('keys')
local pending_key, processing_key, delayed_key = import('keys')
local count_members, end_batch = import('batches')
local now = import('clock')
local end_records = import('record_endings')
local close_records = import('records')

local GIVEN_UP_PER_CALL = 250
local LOST = 'it has left the queue, and whatever took it does not report how jobs end'

-- Guarantee: The members that were never pushed count as failed, and no more can be pushed.
-- Inputs:
--   queue: its name
--   id: the batch's
--   total: its number of members
--   pushed: how many of them were
-- Result: none
local function give_up_pushing(queue, id, total, pushed)
  close_records(queue, {id})
  if pushed == total then return end_batch(id) end
  local reason = 'its producer stopped after pushing ' .. pushed .. ' of ' .. total .. ' jobs'
  redis.call('HSET', record_key(id), 'pushed', total, 'error', reason)
  count_members(id, 'failed', total - pushed)
end

-- Guarantee: Some of the queue's open records end as unknown. A batch is given up only once due.
-- Inputs:
--   queue: its name
--   before: only those that were due by this Unix ms, or '+inf'
-- Result: whether another call may give up more
local function give_up(queue, before)
  local flat = redis.call('ZRANGE', open_key(queue), '-inf', before, 'BYSCORE',
    'LIMIT', 0, GIVEN_UP_PER_CALL, 'WITHSCORES')
  local lost, any_batch = {}, false
  for index = 1, #flat, 2 do
    local id = flat[index]
    local counts = redis.pcall('HMGET', record_key(id), 'total', 'pushed')
    if not counts[1] then
      lost[#lost + 1] = {id, 'error', LOST}
    elseif tonumber(flat[index + 1]) <= now then
      give_up_pushing(queue, id, counts[1], counts[2])
      any_batch = true
    end
  end
  end_records(queue, 'unknown', lost)
  return #flat == 2 * GIVEN_UP_PER_CALL and (#lost > 0 or any_batch)
end

-- Guarantee: It only reads.
-- Inputs:
--   queue: its name
-- Result: whether no job waits or runs in it. Then the job of every open record is lost.
local function is_deserted(queue)
  return redis.call('EXISTS', pending_key(queue), processing_key(queue), delayed_key(queue),
    tenants_key(queue), owners_key(queue)) == 0
end

export(give_up, is_deserted)
