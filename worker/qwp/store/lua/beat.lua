#!lua flags=allow-oom
-- A worker's heartbeat: renew its lease, and tell it what is asked of it.
--
-- Guarantee: The worker and its executors may reserve jobs for another lease_ms. Its first
--   heartbeat also ends the lease of any earlier worker of the same pod. One worker of a group is
--   its keeper, until that one has been silent for 3 s.
-- Inputs:
--   worker: its id; the whole request is a qwp.protocol.Heartbeat
--   pool: its pool's name, or ''
--   pod: its pod's name, or ''
--   queues: the names of those that it serves; none means all
--   group: the id that it shares with the workers that serve the same queues
--   state: a WorkerState
--   sorts: whether it sorts jobs by tenant now; if so, it replaces a keeper that is not working
--   executors: the numbers of those that may reserve jobs
--   draining: the numbers of those that take no more jobs
--   lease_ms: how long the lease lasts from now
--   oom_kills: how many of its executors the kernel has killed for lack of memory
--   bodies: its WorkerInfo and, in a pool, its Usage; both are JSON, and are stored unchanged
-- Result: a HeartbeatReply, as JSON

local worker_key, queues_key, workers_key, leases_key, groups_key, keepers_key = import('keys')
local now = import('clock')
local forget_worker = import('forget')
local HEARTBEAT_SHOWN_MS, is_live, expire_lease = import('leases')
local count_held_by = import('owners')
local request = import('request')
local is_on_standby = import('standby')
local drop_from_line, ensure_watcher = import('watch')

local CAUSE_WAIT_MS, KEEPER_SILENT_MS = 3000, 3000

local id, group, key = request.worker, request.group, worker_key(request.worker)

if redis.call('HSETNX', key, 'started', now) == 1 then
  redis.call('HSET', key, 'about', ARGV[3], 'pool', request.pool, 'pod', request.pod)
  for _, queue in ipairs(request.queues) do redis.call('SADD', queues_key, queue) end
  -- A pod runs one worker, so any earlier one of this pod died with its container. If it had
  -- jobs, the operator gets a moment to say why, and so end the lease, before they are recovered.
  for _, other in ipairs(request.pod ~= '' and redis.call('ZRANGE', leases_key, 0, -1) or {}) do
    if redis.call('HGET', worker_key(other), 'pod') == request.pod then
      local had_jobs = count_held_by(other, request.queues, true) > 0
      expire_lease(other, had_jobs and now + CAUSE_WAIT_MS or 0)
    end
  end
end
if redis.call('ZADD', leases_key, now + request.lease_ms, id) == 1 then
  redis.call('HSET', groups_key, id, group)
end
redis.call('ZADD', workers_key, now, id)
redis.call('HSET', key, 'state', request.state, 'dead', 0, 'cause', '')
if ARGV[4] then redis.call('HSET', key, 'usage', ARGV[4]) end
if request.oom_kills > 0 then redis.call('HSET', key, 'oom_kills', request.oom_kills) end
for _, executor in ipairs(request.executors) do
  redis.call('HSETNX', key, 'call:' .. executor, 0)
end
-- One that is frozen cannot leave the line by itself.
for _, executor in ipairs(request.draining) do drop_from_line(group, id .. ':' .. executor) end
if #request.draining > 0 then ensure_watcher(group) end

local function is_keeper()
  local keeper = redis.call('HGET', keepers_key, group)
  if keeper == id then return true end
  local last_beat = keeper and redis.call('ZSCORE', workers_key, keeper)
  if last_beat and last_beat + KEEPER_SILENT_MS > now and is_live(keeper)
    and not (request.sorts and redis.call('HGET', worker_key(keeper), 'state') ~= 'working') then
    return false
  end
  redis.call('HSET', keepers_key, group, id)
  return true
end

local function tidy_up()
  -- Forget workers that have long been silent, unless their lease remains: it may still have jobs.
  local silent = redis.call(
    'ZRANGE', workers_key, 0, now - HEARTBEAT_SHOWN_MS, 'BYSCORE', 'LIMIT', 0, 50)
  for _, gone in ipairs(silent) do
    if not redis.call('ZSCORE', leases_key, gone) then
      redis.call('DEL', worker_key(gone))
      redis.call('ZREM', workers_key, gone)
    end
  end
  -- A worker of the first release removes a lapsed lease, but not the rest of what we keep.
  local any = redis.call('HRANDFIELD', groups_key)
  if any and not redis.call('ZSCORE', leases_key, any) then forget_worker(any) end
  ensure_watcher(group)
end

local function digest_lapsed()
  local lapsed = redis.call('ZRANGE', leases_key, now, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 100)
  return #lapsed > 0 and redis.sha1hex(table.concat(lapsed, ' ')) or ''
end

local keeper = is_keeper()
if keeper then tidy_up() end
local restart, suspects, scheduled_at = unpack(
  redis.call('HMGET', key, 'restart', 'suspects', 'scheduled_at'))

return cjson.encode({
  now_ms = now,
  restart = restart ~= false,
  suspects = tonumber(suspects) or 0,
  scheduled_at = tonumber(scheduled_at) or 0,
  standby = is_on_standby(request.pool, request.pod),
  keeper = keeper,
  lapsed = keeper and digest_lapsed() or '',
})
