-- The last step of reserving jobs that may have a record.
local describe_problem = import('problems')
local start_record = import('record_moves')
local add = import('reply')

-- Guarantee: A job that has been cancelled is dropped, and takes nothing from a rate limit. One
--   whose record cannot be written runs without it. It never raises.
-- Inputs:
--   queue: its name
--   token: the one under which the job has been reserved
--   job: its bytes
--   default: the worker's --keep-result, as text; or false
--   tenancy: as for settle
--   reply: the table to report in, as qwp.store.exchange.Reply describes it
-- Result: whether the job may start
local function may_start(queue, token, job, default, tenancy, reply)
  local ok, outcome = pcall(start_record, queue, token, job, default)
  if outcome == 'followed' then
    add(reply, 'followed', token)
  elseif outcome == 'cancelled' then
    local settle = import('settle')
    ok, outcome = pcall(settle, tenancy, true, {queue, token, 'drop'})
    if ok then
      add(reply, 'dropped', queue)
      reply.cut_short = true
    else
      reply.problems[queue] = describe_problem(queue, outcome)
      add(reply, 'held', {queue, token})
    end
    return false
  elseif outcome then
    reply.unfollowed = ok and 'it needs an `id` of 1 to 200 bytes, and `keep_result` in seconds'
      or describe_problem(queue, outcome)
  end
  return true
end

export(may_start)
