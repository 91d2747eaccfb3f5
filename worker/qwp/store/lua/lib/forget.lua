-- Removing what we keep about a worker that has gone.
local held_key, groups_key, keepers_key, worker_key, leases_key = import('keys')
local drop_from_line, ensure_watcher = import('watch')

-- Guarantee: Only its heartbeat remains, to be shown. Call it only if the worker owns no job.
-- Inputs:
--   worker: its id
-- Result: none
local function forget_worker(worker)
  local group = redis.call('HGET', groups_key, worker)
  redis.call('ZREM', leases_key, worker)
  if not group then return end
  for _, field in ipairs(redis.call('HKEYS', worker_key(worker))) do
    local executor = string.match(field, '^call:(.*)')
    if executor then drop_from_line(group, worker .. ':' .. executor) end
  end
  ensure_watcher(group)
  if redis.call('HGET', keepers_key, group) == worker then
    redis.call('HDEL', keepers_key, group)
  end
  redis.call('UNLINK', held_key(worker))
  redis.call('HDEL', groups_key, worker)
end

export(forget_worker)
