#!lua flags=allow-oom
-- List the jobs that a worker owns, and retire its executors that have ended.
--
-- Guarantee: A call of a retired executor's that is still on the way reserves nothing, so its part
--   of the list is final. If it held the watch, another has it now. An executor that a failover
--   has brought back, by losing the call that retired it, is retired again.
-- Inputs:
--   worker: its id
--   group: the id of its group
--   queues: the names of those that it serves; none means all
--   alive: the numbers of the executors that have not ended; all others are retired
-- Result: a list of {queue, token}

local held_key, worker_key = import('keys')
local held_by = import('owners')
local request = import('request')
local drop_from_line, ensure_watcher = import('watch')

local alive = {}
for _, executor in ipairs(request.alive) do alive[executor] = true end
for _, field in ipairs(redis.call('HKEYS', worker_key(request.worker))) do
  local executor = string.match(field, '^call:(.*)')
  if executor and not alive[tonumber(executor)] then
    redis.call('HDEL', worker_key(request.worker), field)
    drop_from_line(request.group, request.worker .. ':' .. executor)
    ensure_watcher(request.group)
  end
end
local held, stale = held_by(request.worker, request.queues)
for _, token in ipairs(stale) do redis.call('HDEL', held_key(request.worker), token) end
return held
