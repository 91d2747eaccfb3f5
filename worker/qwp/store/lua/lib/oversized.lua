-- A job over the size limit is failed here and never sent, so it cannot use up a worker's memory.
local now = import('clock')
local KEEP_RESULT_MARK = import('mark')
local describe_problem = import('problems')
local add = import('reply')
local settle = import('settle')

-- Guarantee: The job is in `failed`, or else the reply names its token. It never raises.
-- Inputs:
--   queue: its name
--   token: the one under which the job was reserved
--   job: its bytes
--   max_bytes: the limit
--   reply: the table to report in; it must have a table `problems`
-- Result: none
local function fail_oversized(queue, token, job, max_bytes, reply)
  local reason = 'the job is ' .. #job .. ' bytes, over the limit of ' .. max_bytes
  local body = cjson.encode({
    id = redis.sha1hex(token), queue = queue, job = '', unreadable = true, raw = job,
    last_error = reason, failed_at = math.floor(now / 1000),
  })
  -- A bare push gets its record when it starts, which this one never does.
  if string.find(job, KEEP_RESULT_MARK, 1, true) then
    local ensure_record = import('record_moves')
    pcall(ensure_record, queue, job, 0, false)
  end
  local ok, failure = pcall(settle, {}, false, {queue, token, 'fail', body, 0, '', reason})
  if ok then return add(reply, 'oversized', {queue, reason}) end
  reply.problems[queue] = describe_problem(queue, failure)
  add(reply, 'held', {queue, token})
end

export(fail_oversized)
