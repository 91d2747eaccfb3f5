-- Ending jobs' records, and counting them in their batches.
local record_key = import('keys')
local UNDER_WAY, read_record, close_records, write_ending = import('records')

-- Guarantee: Each record ends once, and expires from now on. One that was cancelled while its job
--   waited stays as it is. It never raises, since the jobs have left the queue already.
-- Inputs:
--   queue: its name
--   state: their final one
--   reports: a list; each is a job's id, and then fields and their values by turns
-- Result: none
local function end_records(queue, state, reports)
  local ids, members = {}, {}
  for index = 1, #reports do
    local id = reports[index][1]
    local record = read_record(id)
    ids[index] = id
    if record and record.queue == queue then
      if UNDER_WAY[record.state] then
        write_ending(id, state, {unpack(reports[index], 2)})
        if record.batch then members[record.batch] = (members[record.batch] or 0) + 1 end
      end
      redis.pcall('EXPIRE', record_key(id), record.keep, 'NX')
    end
  end
  if #ids > 0 then close_records(queue, ids) end
  for batch, count in pairs(members) do
    local count_members = import('batches')
    pcall(count_members, batch, state, count)
  end
end

export(end_records)
