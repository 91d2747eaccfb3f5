#!lua flags=allow-oom
-- Cancel a job, or some of a batch's members.
--
-- Guarantee: It reads no list: a waiting job stays where it is, and is dropped when it is reserved.
--   From the first call on, no member of a batch starts. A repeated call gets the same answer.
-- Inputs:
--   id: a job's or a batch's
--   first: for a batch, the number of the member to go on with
-- Result: {a qwp.records.Cancellation; for a batch that needs another call, its `first`}

local record_key = import('keys')
local count_members = import('batches')
local UNDER_WAY, record_time, read_record, wake_waiters = import('records')
local request = import('request')

local MEMBERS_PER_CALL = 250

local function cancel_job(record)
  if record.state == 'running' then
    redis.call('HSET', record_key(record.id), 'cancel', 'running')
    return 'running'
  end
  -- The record stays open, without a TTL, since it alone keeps the job from starting.
  redis.call('HSET', record_key(record.id),
    'state', 'cancelled', 'cancel', 'waiting', 'ended_at', record_time)
  wake_waiters({record.id})
  if record.batch then count_members(record.batch, 'cancelled', 1) end
  return 'waiting'
end

local function cancel_members(batch, pushed)
  local answer, stop = batch.cancel or 'waiting', math.min(request.first + MEMBERS_PER_CALL, pushed)
  redis.call('HSET', record_key(batch.id), 'cancel', answer)
  for number = request.first, stop - 1 do
    local member = read_record(batch.id .. '-' .. number)
    if member and UNDER_WAY[member.state] and cancel_job(member) == 'running' then
      answer = 'running'
      redis.call('HSET', record_key(batch.id), 'cancel', answer)
    end
  end
  return {answer, stop < pushed and stop or nil}
end

local record = read_record(request.id)
if not record then return {'unknown'} end
if not UNDER_WAY[record.state] then
  local in_time = record.state == 'cancelled' or request.first > 0
  return {in_time and record.cancel or 'too_late'}
end
local pushed = tonumber(redis.call('HGET', record_key(record.id), 'pushed'))
return pushed and cancel_members(record, pushed) or {cancel_job(record)}
