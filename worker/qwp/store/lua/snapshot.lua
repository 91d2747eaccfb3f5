#!lua flags=allow-oom
-- The state of queues and workers at one instant. It writes nothing, but lacks no-writes so that a
-- replica, whose counts may be stale, refuses it.
-- request: queues, due_within (s), pool?    returns: JSON; see Snapshot
-- include request
-- include waiting
-- include problem
-- include leases
-- include tokens
-- include owners

local function oldest_since(queue)
  local job = redis.call('LINDEX', pending_key(queue), from_oldest(0))
  local since = redis.call('HGET', since_key(queue), fingerprint(job))
  if since then return since / 1000 end
  if #job > 1048576 then return nil end -- not worth parsing every second
  local readable, fields = pcall(cjson.decode, job)
  local created = readable and type(fields) == 'table' and fields.created_at
  -- As text: cjson refuses to write NaN or infinity, and would fail the whole snapshot.
  return created and string.match(tostring(created), '^[%w :.+-]+$') or nil
end

local function count(text)
  local number = tonumber(text) or 0
  return number < 1e14 and math.floor(number) or 0
end

local function view(queue)
  local totals = redis.call(
    'MGET', processed_total_key(queue), failed_total_key(queue), exhausted_total_key(queue))
  local tally = redis.call('HMGET', tally_key(queue), 'trimmed', 'deleted', 'requeue_at')
  local seen = {
    pending = redis.call('LLEN', pending_key(queue)),
    processing = redis.call('LLEN', processing_key(queue)),
    failed = redis.call('LLEN', failed_key(queue)),
    exhausted = redis.call('LLEN', exhausted_key(queue)),
    delayed = redis.call('ZCARD', delayed_key(queue)),
    paused = redis.call('SISMEMBER', paused_key, queue) == 1,
    processed_total = count(totals[1]),
    failed_total = count(totals[2]),
    exhausted_total = count(totals[3]),
    trimmed_total = count(tally[1]),
    deleted_total = count(tally[2]),
    owned = 0,
    orphaned = 0,
  }
  seen.requeue_due = seen.failed > 0 and count(tally[3]) <= now
  if seen.pending > 0 then seen.oldest_since = oldest_since(queue) end
  if seen.delayed > 0 then
    seen.due = redis.call('ZCOUNT', delayed_key(queue), '-inf', now / 1000 + request.due_within)
  end
  for worker, held in pairs(owners_of(queue)) do
    seen.owned = seen.owned + held
    if not is_live(worker) then seen.orphaned = seen.orphaned + held end
  end
  return seen
end

local queues = {}
for _, queue in ipairs(or_every_queue(request.queues)) do
  local ok, seen = pcall(view, queue)
  queues[queue] = ok and seen or {error = explain(queue, seen)}
end

local workers = {}
local beats = redis.call('ZRANGE', workers_key, now - VISIBLE, '+inf', 'BYSCORE', 'WITHSCORES')
for index = 1, #beats, 2 do
  local id = beats[index]
  local pool, pod, about, state, started, active, restart = unpack(redis.call(
    'HMGET', worker_key(id), 'pool', 'pod', 'about', 'state', 'started', 'active', 'restart'))
  if about and (not request.pool or request.pool == pool) then
    local seen = cjson.decode(about)
    seen.pool, seen.pod, seen.state = pool, pod, state
    seen.started_at, seen.seen_at = started / 1000, beats[index + 1] / 1000
    seen.active_at = (active or 0) / 1000
    seen.restart_requested = restart ~= false
    seen.live, seen.held = is_live(id), held_by(id, seen.queues)
    for _, list in ipairs({'queues', 'unknown_settings'}) do
      if seen[list] and #seen[list] == 0 then seen[list] = nil end
    end
    workers[id] = seen
  end
end
return cjson.encode({now = now / 1000, queues = queues, workers = workers})
