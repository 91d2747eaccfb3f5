-- Ending jobs' records, and counting them in their batches.
local record_key = import('keys')
local UNDER_WAY, record_time, close_records, wake_waiters = import('records')

-- Guarantee: Each record ends once, and expires from now on. One that was cancelled while its job
--   waited stays as it is. It never raises, since the jobs have left the queue already.
-- Inputs:
--   queue: its name
--   state: their final one
--   reports: a list; each is a job's id, and then fields and their values by turns
-- Result: none
local function end_records(queue, state, reports)
  if #reports == 0 then return end
  local ids, members, command, try = {}, {}, redis.call, redis.pcall
  for index = 1, #reports do
    local report = reports[index]
    local id = report[1]
    local key = record_key(id)
    -- This runs for every job that has a record, so it reads less than read_record does.
    local was, its_queue, keep, batch = unpack(try('HMGET', key, 'state', 'queue', 'keep', 'batch'))
    ids[index] = id
    if its_queue == queue then
      if UNDER_WAY[was] then
        command('HSET', key, 'state', state, 'ended_at', record_time, unpack(report, 2))
        if batch then members[batch] = (members[batch] or 0) + 1 end
      end
      try('EXPIRE', key, keep, 'NX')
    end
  end
  close_records(queue, ids)
  wake_waiters(ids)
  for batch, count in pairs(members) do
    local count_members = import('batches')
    pcall(count_members, batch, state, count)
  end
end

export(end_records)
