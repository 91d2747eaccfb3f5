-- What becomes of a record when its job starts, or goes back to wait.
local record_key = import('keys')
local identify, with_field = import('followed')
local UNDER_WAY, read_record, open_records, close_records, create_record = import('records')

local batches_seen = {} -- id -> its state and `cancel`

-- Guarantee: It only reads, and each batch once in a call.
-- Inputs:
--   record: a job's, as read_record gives it
-- Result: whether the job, or its batch, has been cancelled
local function is_cancelled(record)
  if record.cancel or not record.batch then return record.cancel and true end
  batches_seen[record.batch] = batches_seen[record.batch]
    or redis.pcall('HMGET', record_key(record.batch), 'state', 'cancel')
  return batches_seen[record.batch][2] and true
end

-- Guarantee: It only reads.
-- Inputs:
--   record: a job's, as read_record gives it
-- Result: whether it is open. A job that is cancelled while it waits keeps its record open.
local function is_open(record)
  return UNDER_WAY[record.state] or record.cancel and redis.call('TTL', record_key(record.id)) == -1
end

-- Guarantee: The record is open, and under this queue.
-- Inputs:
--   record: a job's, as read_record gives it; it is changed too
--   queue: the name of the one that the job is in
--   delay: seconds for which no worker will take it
-- Result: none
local function file_under(record, queue, delay)
  open_records(queue, {record.id}, delay)
  if record.queue == queue then return end
  close_records(record.queue, {record.id})
  redis.call('HSET', record_key(record.id), 'queue', queue)
  record.queue = queue
end

-- Guarantee: It only computes.
-- Inputs:
--   fields: a job's, decoded
-- Result: the attempts that it has spent, as text
local function spent_by(fields)
  if fields.attempts == 0 then return '0' end
  return string.match(tostring(fields.attempts), '^%d%d?%d?%d?%d?%d?$') or '0'
end

-- Guarantee: A job that runs again, after its record had ended or expired, is pending again. If its
--   batch is still under way, that waits for it again.
-- Inputs:
--   queue: its name
--   job: its bytes
--   delay: seconds for which no worker will take it
--   default: the keep_result of a job that has none, as text; or false
-- Result: its open record, as read_record gives it; or nil, and whether it had asked for one
local function ensure_record(queue, job, delay, default)
  local id, keep, fields = identify(job)
  local asked = keep ~= nil and keep ~= '0'
  if not (id and (keep or default)) or keep == '0' then return nil, asked end
  local record = read_record(id)
  if record and is_open(record) then
    if record.queue ~= queue then file_under(record, queue, delay) end
    return record
  end
  fields, keep = fields or cjson.decode(job), keep or default
  local spent = spent_by(fields)
  open_records(queue, {id}, delay)
  if record then
    redis.call('PERSIST', record_key(id))
    redis.call('HDEL', record_key(id), 'ended_at', 'result', 'error', 'progress', 'message',
      'cancel', 'held_since')
  end
  create_record(id, queue, tostring(fields.job), keep, {'attempts', spent})
  local batch = record and record.batch
  if batch then
    local count_members = import('batches')
    count_members(batch, record.state, -1)
  end
  return {id = id, state = 'pending', queue = queue, keep = keep, attempts = spent, batch = batch}
end

-- Guarantee: A job that has been cancelled is not recorded as running.
-- Inputs:
--   queue: its name
--   token: the one under which it has been reserved
--   job: its bytes
--   default: as for ensure_record
-- Result: 'followed' or 'cancelled'; 'unfollowable' if it asks for a record in vain; else nil
local function start_record(queue, token, job, default)
  local record, asked = ensure_record(queue, job, 0, default)
  if not record then return asked and 'unfollowable' or nil end
  if is_cancelled(record) then return 'cancelled' end
  local attempts = record.attempts or '1'
  -- It says running already if an older worker has recovered the job.
  if record.attempts and record.state == 'pending' then
    attempts = attempts == '0' and '1' or string.format('%d', attempts + 1)
  end
  -- PHP and older workers spend attempts without telling the record.
  if not string.find(job, '"attempts":0,', 1, true) then
    local readable, fields = pcall(cjson.decode, job)
    if readable then attempts = string.format('%d', math.max(attempts, spent_by(fields) + 1)) end
  end
  redis.call(
    'HSET', record_key(record.id), 'state', 'running', 'token', token, 'attempts', attempts)
  local batch = batches_seen[record.batch]
  if batch and batch[1] == 'pending' then
    batch[1] = 'running'
    redis.call('HSET', record_key(record.batch), 'state', 'running')
  end
  return 'followed'
end

-- Guarantee: Only the run that the record knows of can write to it.
-- Inputs:
--   token: that of the run
--   report: the job's id, and then fields and their values by turns
-- Result: none
local function note_progress(token, report)
  local id = report[1]
  if #report == 1 then return end
  local found = redis.pcall('HMGET', record_key(id), 'state', 'token')
  if found[1] == 'running' and found[2] == token then
    redis.call('HSET', record_key(id), unpack(report, 2))
  end
end

-- Guarantee: It only reads.
-- Inputs:
--   job: the bytes of one that has an owner
-- Result: its record, if that is open. If the record comes from a worker's default, it has
--   `marked`, a function that adds the field to a job's bytes so that every script can tell.
local function record_of(job)
  local id, keep = identify(job)
  local record = id and keep ~= '0' and read_record(id)
  if not (record and is_open(record)) then return nil end
  record.marked = not keep and function(body)
    return with_field(body, '"keep_result":' .. record.keep)
  end
  return record
end

-- Guarantee: The record says that the job waits. A run that has spent no attempt is not counted.
-- Inputs:
--   record: as record_of gives it
--   queue: the name of the one that the job is in now
--   delay: seconds for which no worker will take it
--   reason: why the attempt failed; or '' if none was spent
-- Result: none
local function return_record(record, queue, delay, reason)
  file_under(record, queue, delay)
  if reason ~= '' then
    redis.call('HSET', record_key(record.id), 'state', 'pending', 'error', reason)
  elseif record.state == 'running' then
    redis.call('HSET', record_key(record.id), 'state', 'pending', 'attempts', record.attempts - 1)
  end
end

export(is_cancelled, ensure_record, start_record, note_progress, record_of, return_record)
