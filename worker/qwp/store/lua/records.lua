#!lua flags=allow-oom
-- Read records, and perhaps get ready to wait for one.
--
-- Guarantee: It reads no list. If a record is under way in a queue that is empty, its job is lost,
--   and the record ends first. An ending after this call wakes a reader of the `ended` stream.
-- Inputs:
--   ids: of jobs or batches
--   fields: the names of those to read; the first two are `state` and `queue`
--   wait_ms: for how long the caller will read the stream of a record that has not ended; or 0
-- Result: for each id, the fields' values and then the TTL in ms; or nil, to be called again

local record_key, ended_key = import('keys')
local UNDER_WAY = import('records')
local request = import('request')

local rows, has_jobs = {}, {}
for index, id in ipairs(request.ids) do
  local row = redis.call('HMGET', record_key(id), unpack(request.fields))
  if UNDER_WAY[row[1]] and not has_jobs[row[2]] then
    local give_up, is_deserted = import('lost_jobs')
    has_jobs[row[2]] = true
    if is_deserted(row[2]) then
      if give_up(row[2], '+inf') then return nil end
      row = redis.call('HMGET', record_key(id), unpack(request.fields))
    end
  end
  if request.wait_ms > 0 and (not row[1] or UNDER_WAY[row[1]]) then
    -- The stream must be there, and empty of an earlier ending. XADD would wake other waiters.
    local ttl = redis.call('PTTL', ended_key(id))
    if ttl == -2 then redis.call('XADD', ended_key(id), '*', 'state', '') end
    redis.call('XTRIM', ended_key(id), 'MAXLEN', '0')
    redis.call('PEXPIRE', ended_key(id), string.format('%d', math.max(ttl, request.wait_ms + 1000)))
  end
  row[#row + 1] = redis.call('PTTL', record_key(id))
  rows[index] = row
end
return rows
