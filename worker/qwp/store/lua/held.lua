#!lua flags=allow-oom
-- List the jobs that a worker owns, and retire its executors that have ended.
--
-- Guarantee: A call of a retired executor's that is still on the way reserves nothing, so its part
--   of the list is final. If it held the watch, another has it now.
-- Inputs:
--   worker: its id
--   group: the id of its group
--   queues: the names of those that it serves; none means all
--   retired: the numbers of the executors that have ended
-- Result: a list of {queue, token}

local held_key, worker_key = import('keys')
local held_by = import('owners')
local request = import('request')
local drop_from_line, ensure_watcher = import('watch')

for _, executor in ipairs(request.retired) do
  redis.call('HDEL', worker_key(request.worker), 'call:' .. executor)
  drop_from_line(request.group, request.worker .. ':' .. executor)
  ensure_watcher(request.group)
end
local held, stale = held_by(request.worker, request.queues)
for _, token in ipairs(stale) do redis.call('HDEL', held_key(request.worker), token) end
return held
