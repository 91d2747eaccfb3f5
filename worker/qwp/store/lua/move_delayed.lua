#!lua flags=allow-oom
-- Take jobs out of `delayed`: to run them now, or to delete them.
--
-- Guarantee: A job moves only if it is still delayed, so it cannot also be promoted. One that is to
--   run joins the back of `pending`, and keeps its unique key. One that is deleted is counted, and
--   frees its key.
-- Inputs:
--   queue: its name
--   sender, call: as lib/receipts.lua takes them
--   action: 'run' or 'delete'
--   bodies: the jobs
-- Result: JSON: [how many jobs were moved, and then the index, from 0, of each that was not]

local delayed_key, open_key = import('keys')
local end_jobs = import('endings')
local identify = import('followed')
local APPEND = import('lists')
local KEEP_RESULT_MARK = import('mark')
local once = import('receipts')
local audit_time = import('records')
local request = import('request')
local free_unique_key = import('unique')
local enqueue, due_since = import('waiting')

local queue = request.queue

local function move(job)
  local score = redis.call('ZSCORE', delayed_key(queue), job)
  if not score then return false end
  if request.action == 'run' then
    enqueue(queue, job, APPEND, due_since(tonumber(score) * 1000))
    -- Its audit was to wait for the delay, and PHP may take it now.
    local id = string.find(job, KEEP_RESULT_MARK, 1, true) and identify(job)
    if id then redis.pcall('ZADD', open_key(queue), 'XX', audit_time, id) end
  else
    end_jobs(queue, 'deleted', {job})
    free_unique_key(queue, job)
  end
  redis.call('ZREM', delayed_key(queue), job)
  return true
end

return once(function()
  local reply = {0}
  for index = 3, #ARGV do
    if move(ARGV[index]) then reply[1] = reply[1] + 1 else reply[#reply + 1] = index - 3 end
  end
  return cjson.encode(reply)
end)
