#!lua flags=allow-oom
-- The state of some queues, and of the workers, at one instant.
--
-- Guarantee: It writes nothing, and a broken queue does not hide the others. A replica's counts may
--   be stale, so the script is not flagged no-writes, which makes a replica refuse it.
--   Once the jobs that it has read use up the byte budget, it leaves out the remaining queues and
--   the workers.
-- Inputs:
--   queues: names
--   due_within: seconds; a delayed job that is due so soon counts as `due`
--   large_heads: queue -> what an earlier call gave for it in `large_heads`
--   workers: whether to list the workers
--   pool: optional; list only this pool's workers
-- Result: a qwp.protocol.Snapshot, as JSON, and where there are any:
--   large_heads: queue -> a record that spares the next call from reading its large oldest job
--   usages: worker -> its Usage, as JSON in a string, which spares Redis from decoding it

local pending_key, processing_key, failed_key, exhausted_key, delayed_key = import('keys')
local processed_total_key, failed_total_key, exhausted_total_key = import('keys')
local runnable_since_key, counters_key, worker_key, paused_key, workers_key = import('keys')
local owners_key = import('keys')
local BYTE_BUDGET = import('budget')
local now = import('clock')
local HEARTBEAT_SHOWN_MS, is_live = import('leases')
local from_oldest = import('lists')
local count_orphaned = import('orphaned')
local count_held_by = import('owners')
local describe_problem = import('problems')
local request = import('request')
local fingerprint = import('fingerprint')

local LARGE_BYTES, REREAD_MS = 65536, 30000
local bytes_left, large_heads = BYTE_BUDGET, nil

local function waiting_since(queue, job)
  local since = redis.call('HGET', runnable_since_key(queue), fingerprint(job))
  if since then return since / 1000 end
  if #job > 1048576 then return nil end -- not worth parsing every second
  local readable, fields = pcall(cjson.decode, job)
  local created = readable and type(fields) == 'table' and fields.created_at
  -- A producer may have written NaN or infinity, which cjson refuses to encode. As a number, that
  -- would fail the whole snapshot, so it is sent as text.
  return created and string.match(tostring(created), '^[%w :.+-]+$') or nil
end

-- Redis cannot give part of an entry, and reading 10 MB takes it tens of milliseconds. So a large
-- job is taken to be the oldest still, for a while, if the counts show no sign that one has left.
local function oldest_since(queue, view)
  local counts = table.concat({
    view.processing, view.processed_total, view.failed_total, view.trimmed_total,
    view.deleted_total}, ' ')
  local head = request.large_heads[queue]
  local unchanged = head and head.counts == counts and head.pending <= view.pending
  if not (unchanged and math.abs(now - head.read_at) < REREAD_MS) then
    local job = redis.call('LINDEX', pending_key(queue), from_oldest(0))
    bytes_left = bytes_left - #job
    if #job < LARGE_BYTES then return waiting_since(queue, job) end
    head = {since = waiting_since(queue, job), counts = counts, read_at = now}
  end
  head.pending = view.pending
  large_heads = large_heads or {}
  large_heads[queue] = head
  return head.since
end

local function overdue(queue)
  local job, score = unpack(redis.call(
    'ZRANGE', delayed_key(queue), '(0', now / 1000, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
  if not job then return nil end
  bytes_left = bytes_left - #job
  return now / 1000 - score
end

-- A counter may hold anything, and cjson writes 1e14 and above with an exponent. Such ones read 0.
local function to_count(text)
  local number = tonumber(text) or 0
  return number < 1e14 and math.floor(number) or 0
end

local function view_queue(queue)
  local totals = redis.call(
    'MGET', processed_total_key(queue), failed_total_key(queue), exhausted_total_key(queue))
  local counters = redis.call(
    'HMGET', counters_key(queue), 'trimmed', 'deleted', 'requeue_at', 'moved_on')
  local view = {
    pending = redis.call('LLEN', pending_key(queue)),
    processing = redis.call('LLEN', processing_key(queue)),
    failed = redis.call('LLEN', failed_key(queue)),
    exhausted = redis.call('LLEN', exhausted_key(queue)),
    delayed = redis.call('ZCARD', delayed_key(queue)),
    paused = redis.call('SISMEMBER', paused_key, queue) == 1,
    processed_total = to_count(totals[1]),
    failed_total = to_count(totals[2]),
    exhausted_total = to_count(totals[3]),
    trimmed_total = to_count(counters[1]),
    deleted_total = to_count(counters[2]),
    moved_on = to_count(counters[4]),
    owned = redis.call('HLEN', owners_key(queue)),
  }
  view.requeue_due = view.failed > 0 and to_count(counters[3]) <= now
  if view.pending > 0 then view.oldest_since = oldest_since(queue, view) end
  if view.delayed > 0 then
    view.due = redis.call('ZCOUNT', delayed_key(queue), '-inf', now / 1000 + request.due_within)
    if view.due > 0 then view.overdue = overdue(queue) end
  end
  view.orphaned = count_orphaned(queue, view.owned)
  return view
end

local queues, list_workers = {}, request.workers
for _, queue in ipairs(request.queues) do
  if bytes_left <= 0 then
    list_workers = false
    break
  end
  local ok, view = pcall(view_queue, queue)
  queues[queue] = ok and view or {
    error = describe_problem(queue, view),
    paused = redis.pcall('SISMEMBER',
    paused_key, queue) == 1,
  }
end

local workers, usages = {}, nil
local beats = not list_workers and {} or redis.call(
  'ZRANGE', workers_key, now - HEARTBEAT_SHOWN_MS, '+inf', 'BYSCORE', 'WITHSCORES')
for index = 1, #beats, 2 do
  local id = beats[index]
  local pool, pod, about, state, started, active, restart, oom_kills, usage = unpack(redis.call(
    'HMGET', worker_key(id), 'pool', 'pod', 'about', 'state', 'started', 'active', 'restart',
    'oom_kills', 'usage'))
  if about and (not request.pool or request.pool == pool) then
    local view = cjson.decode(about)
    view.pool, view.pod, view.state = pool, pod, state
    view.started_at, view.seen_at = started / 1000, beats[index + 1] / 1000
    view.active_at = (active or 0) / 1000
    view.restart_requested = restart ~= false
    view.oom_kills = to_count(oom_kills)
    view.live = is_live(id)
    view.held = count_held_by(id, view.queues, view.live)
    -- cjson would write an empty list as {}, so leave it out.
    for _, list in ipairs({'queues', 'unknown_settings'}) do
      if view[list] and #view[list] == 0 then view[list] = nil end
    end
    workers[id] = view
    if usage then
      usages = usages or {}
      usages[id] = usage
    end
  end
end
return cjson.encode({
  now = now / 1000, queues = queues, workers = workers, large_heads = large_heads, usages = usages})
