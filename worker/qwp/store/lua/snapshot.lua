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
--   memos: queue -> what an earlier call gave for it in `memos`
--   workers: whether to list the workers
--   pool: optional; list only this pool's workers
-- Result: a qwp.protocol.Snapshot, as JSON, and where there are any:
--   fronts: queue -> the jobs from which qwp.store.oldest_wait works out its `oldest_wait`
--   sorted_fronts: queue -> the same for the jobs in tenants' lists
--   memos: queue -> a record that spares the next call from reading its large jobs again
--   usages: worker -> its Usage, as JSON in a string, which spares Redis from decoding it

local pending_key, processing_key, failed_key, exhausted_key, delayed_key = import('keys')
local processed_total_key, failed_total_key, exhausted_total_key = import('keys')
local counters_key, worker_key, paused_key, workers_key = import('keys')
local owners_key, open_key = import('keys')
local BYTE_BUDGET = import('budget')
local now = import('clock')
local describe, read_front = import('front')
local HEARTBEAT_SHOWN_MS, is_live = import('leases')
local count_orphaned = import('orphaned')
local count_held_by = import('owners')
local describe_problem = import('problems')
local request = import('request')
local view_tenants = import('tenants_view')

local LARGE_BYTES, REREAD_MS = 65536, 30000
local bytes_left, fronts, sorted_fronts, memos = BYTE_BUDGET, {}, {}, {}

local function recall(queue, name)
  return (request.memos[queue] or {})[name]
end

local function remember(queue, name, value)
  memos[queue] = memos[queue] or {}
  memos[queue][name] = value
end

-- Redis cannot give part of an entry, and reading 10 MB takes it tens of milliseconds. So a front
-- that was costly to read is taken to be the same, for a while, if the counts show no sign that a
-- job has left.
local function front_of(queue, view)
  local counts = table.concat({
    view.processing, view.processed_total, view.failed_total, view.trimmed_total,
    view.deleted_total, view.cancelled_total, view.moved_on}, ' ')
  local memo = recall(queue, 'front')
  local unchanged = memo and memo.counts == counts and memo.pending <= view.pending
  if not (unchanged and math.abs(now - memo.read_at) < REREAD_MS) then
    local front, cost = read_front(queue, view.pending)
    bytes_left = bytes_left - cost
    if cost < LARGE_BYTES then return front end
    memo = {front = front, counts = counts, read_at = now}
  end
  memo.pending = view.pending
  remember(queue, 'front', memo)
  return memo.front
end

-- Redis gives no score without its job. So only a job that is due is read, and a large one only
-- once: counting shows whether its score is still the lowest. A score before 2001 is no time,
-- but a placeholder, or a delay that was written in its place.
local function overdue(queue)
  local delayed, score = delayed_key(queue), recall(queue, 'score')
  if score and redis.call('ZCOUNT', delayed, '1000000000', '(' .. score) == 0
    and redis.call('ZCOUNT', delayed, score, score) > 0 then
    remember(queue, 'score', score)
  else
    local job
    job, score = unpack(redis.call(
      'ZRANGE', delayed, '1000000000', now / 1000, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
    if not job then return 0 end
    bytes_left = bytes_left - #job
    if #job >= LARGE_BYTES then remember(queue, 'score', score) end
  end
  return math.max(now / 1000 - score, 0)
end

-- A counter may hold anything, and cjson writes 1e14 and above with an exponent. Such ones read 0.
local function to_count(text)
  local number = tonumber(text) or 0
  return number < 1e14 and math.floor(number) or 0
end

-- Jobs in tenants' lists are pending jobs too.
local function add_tenants(queue, view, rules, jobs)
  local tenants, cost, since, dated = view_tenants(queue, rules, jobs)
  view.tenants, view.pending, bytes_left = tenants, view.pending + jobs, bytes_left - cost
  if since then
    sorted_fronts[queue] = {{since = since}, dated and describe(dated, false) or nil}
  end
end

local function view_queue(queue)
  local totals = redis.call(
    'MGET', processed_total_key(queue), failed_total_key(queue), exhausted_total_key(queue))
  local trimmed, deleted, cancelled, moved_on, requeue_at, audit_at, tick, rules, sorted = unpack(
    redis.call('HMGET', counters_key(queue), 'trimmed', 'deleted', 'cancelled', 'moved_on',
      'requeue_at', 'audit_at', 'tick', 'tenancy', 'sorted'))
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
    trimmed_total = to_count(trimmed),
    deleted_total = to_count(deleted),
    cancelled_total = to_count(cancelled),
    moved_on = to_count(moved_on),
    owned = redis.call('HLEN', owners_key(queue)),
  }
  view.requeue_due = view.failed > 0 and to_count(requeue_at) <= now
  if view.pending > 0 then fronts[queue] = front_of(queue, view) end
  if rules then add_tenants(queue, view, cjson.decode(rules), math.max(to_count(sorted), 0)) end
  if view.delayed > 0 then
    view.due = redis.call('ZCOUNT', delayed_key(queue), '-inf', now / 1000 + request.due_within)
    if view.due > 0 then view.overdue = overdue(queue) end
  end
  if tick then
    local count_ticks = import('due_ticks')
    count_ticks(queue, view, tonumber(tick), request.due_within)
  end
  if audit_at then
    view.followed = tonumber((redis.pcall('ZCARD', open_key(queue))))
    view.audit_due = to_count(audit_at) <= now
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
    paused = redis.pcall('SISMEMBER', paused_key, queue) == 1,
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
  now = now / 1000, queues = queues, workers = workers, usages = usages,
  fronts = next(fronts) and fronts, sorted_fronts = next(sorted_fronts) and sorted_fronts,
  memos = next(memos) and memos})
