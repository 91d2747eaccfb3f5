#!lua flags=allow-oom
-- An executor's one call: settle the jobs that it has finished, reserve for its free slots, and
-- join or leave the line of idle executors.
--
-- Guarantee: A job is settled only by its owner, and reserved only under a live lease by a worker
--   that is not asked to stand by or restart. A call that is sent again reserves nothing. Reserving
--   stops at the byte budget, and a broken queue does not hold up the others.
-- Inputs:
--   worker: its id. The request is MessagePack values in a row, since decoding JSON into tables
--     would take as long as three commands. The first ten are the same in every call.
--   executor: its number within the worker, as text
--   pool: its name, or ''
--   pod: its name, or ''
--   max_bytes: a larger job goes straight to `failed`
--   fair: whether queues take turns, instead of the first being emptied first
--   place: the executor as lib/line.lua takes it, but as JSON, because few calls need it
--   limits: queue -> its rate limits, as lib/rates.lua takes them; or false
--   tenancy: as sort.lua takes it, or false without --fair-by
--   keep: its --keep-result, as text; or false
--   call: this call's number, as text; each new call's is one more
--   want: how many jobs to reserve at most
--   queues: the names of those to reserve from, in order
--   done: queue -> the tokens of jobs that succeeded
--   reports: token -> what to write in its record, for those of them that have one; or false
--   others: settlements for all other finished jobs, as lib/settle.lua takes them; or false
--   running: how many jobs the executor runs
--   in_line: whether it may be in the line now
--   polling: whether it calls because nothing has woken it for --sleep
--   news: the arguments of read_news in lib/news.lua, or false
--   bodies: if it only settles one success and wants one job, the arguments of lib/next_job.lua
-- Result: {a qwp.store.exchange.Reply as JSON, job...}. The Reply's `taken` has each job's queue
--   and token, in the same order. With `news`, a list of names follows the jobs. Or else what
--   next_job returns.

if ARGV[3] then
  local next_job = import('next_job')
  local result = next_job(cmsgpack.unpack(ARGV[3]))
  if result then return result end
end

-- Redis makes each function anew in every call, and takes as long to print a number as to run a
-- command. So what is seldom needed is imported where it is used, and numbers stay text.
local pending_key, processing_key, owners_key, runnable_since_key, held_key = import('keys')
local worker_key, paused_key, rate_key, tenants_key = import('keys')
local BYTE_BUDGET = import('budget')
local now, time = import('clock')
local is_live = import('leases')
local NEWEST, OLDEST = import('lists')
local KEEP_RESULT_MARK = import('mark')
local add = import('reply')
local is_on_standby = import('standby')
local make_token, owner_of = import('tokens')

local worker, executor, pool, pod, max_bytes, fair, place, limits, tenancy, keep,
  call, want, queues, done, reports, others, running, in_line, polling, news =
  cmsgpack.unpack(ARGV[2])
local now_text = time[1] .. string.sub('00000' .. time[2], -6, -4)
local reply, result = {now = now_text, problems = {}}, {''}
local held = held_key(worker)

-- A retried job carries its last error, so it may be this much larger than a new job may be.
local RETRY_ALLOWANCE_BYTES = 65536

local reserved, bytes, last_served = 0, 0, nil
local me = in_line and cjson.decode(place)
-- The keeper sorts a backlog. This call sorts enough for its own slots, and a little ahead.
local sorting = tenancy and {jobs = want + 100, bytes = BYTE_BUDGET}

-- Reserve up to `count` of the queue's jobs. Returns whether it may have more to give.
local function take(queue, count)
  local pending, limit = pending_key(queue), limits and limits[queue]
  if #queues > 1 and redis.call('EXISTS', pending) == 0
    and not (tenancy and redis.call('EXISTS', tenants_key(queue)) == 1) then
    return add(reply, 'drained', queue)
  end
  if reply.problems[queue] or redis.call('SISMEMBER', paused_key, queue) == 1 then
    count = 0
  elseif limit then
    local within_rate_limits = import('rates')
    local wait
    count, wait = within_rate_limits(rate_key(queue), limit, count)
    if wait then reply.wait = math.min(reply.wait or wait, wait) end
  end
  if count == 0 then return add(reply, 'closed', queue) end

  local token_format = make_token(worker, executor, call, now_text, '%d')
  local shares, budget = me and me.siblings and count > 1, BYTE_BUDGET - bytes
  local owned, times, unfinished -- `owned` has tokens and jobs by turns
  if tenancy then
    local sort_and_take = import('in_turn')
    local function share()
      local share_of = import('sharing')
      return shares and share_of(me, queue, count) or count
    end
    local rules, wait = tenancy[queue] or tenancy['']
    owned, times, wait, unfinished =
      sort_and_take(queue, rules, sorting, share, budget, token_format, reserved)
    if wait then reply.wait = math.min(reply.wait or wait, wait) end
  else
    local processing, most = processing_key(queue), count
    if shares then
      local share_of = import('sharing')
      most = share_of(me, queue, count)
    end
    owned = {}
    -- A job's size is unknown until it is read, so jobs are moved one at a time.
    for index = 1, most do
      local job = redis.call('LMOVE', pending, processing, OLDEST, NEWEST)
      if not job then break end
      owned[2 * index - 1], owned[2 * index] = string.format(token_format, reserved + index), job
      budget = budget - #job
      if budget <= 0 then break end
    end
    local outcome = owned[1] and redis.pcall('HSET', owners_key(queue), unpack(owned))
    if type(outcome) == 'table' then
      for _ = 1, #owned / 2 do redis.call('LMOVE', processing, pending, NEWEST, OLDEST) end
      error(outcome)
    end
  end
  local moved, indexed = #owned / 2, {}
  for at = 1, #owned, 2 do
    indexed[at], indexed[at + 1], bytes = owned[at], queue, bytes + #owned[at + 1]
  end
  local more = moved == count or bytes >= BYTE_BUDGET
  if unfinished then reply.cut_short = true elseif not more then add(reply, 'drained', queue) end
  if moved == 0 then return false end
  -- The jobs are owned now, so the reply must name them. Nothing below may raise.
  redis.call('HSET', held, unpack(indexed))
  reserved, last_served = reserved + moved, queue
  if limit then
    local record_starts = import('rates')
    record_starts(rate_key(queue), limit, moved)
  end

  -- Sorting takes each job's runnable_since along, as `times`.
  local runnable_since, tokens, find, start = nil, {}, string.find, nil
  if not times and redis.call('EXISTS', runnable_since_key(queue)) == 1 then
    local take_runnable_since = import('runnable_since')
    runnable_since = take_runnable_since
  end
  for index = 1, moved do
    local token, job, since = owned[2 * index - 1], owned[2 * index], times and times[index]
    if runnable_since then since = runnable_since(queue, job) end
    if since then
      reply.runnable_since = reply.runnable_since or {}
      reply.runnable_since[token] = since
    end
    if #job > max_bytes + (since and RETRY_ALLOWANCE_BYTES or 0) then
      local fail_oversized = import('oversized')
      fail_oversized(queue, token, job, max_bytes, reply)
    else
      if find(job, '^{"unique_key":') then
        local free_unique_key = import('unique')
        free_unique_key(queue, job)
      end
      local followed = keep or find(job, KEEP_RESULT_MARK, 1, true)
      if followed and not start then
        local may_start = import('record_starts')
        start = may_start
      end
      if not followed or start(queue, token, job, keep, tenancy, reply) then
        tokens[#tokens + 1], result[#result + 1] = token, job
      end
    end
  end
  if #tokens > 0 then add(reply, 'taken', {queue, tokens}) end
  return more
end

-- The heartbeat holds each executor's latest call number. The supervisor adds that field when it
-- starts the executor and removes it when the executor ends, so a late call reserves nothing.
local heartbeat, call_field = worker_key(worker), 'call:' .. executor
local latest, restart = unpack(redis.call('HMGET', heartbeat, call_field, 'restart'))
local step = latest and call - latest
local repeated = step and step <= 0

-- Most jobs succeed, and settling a queue's successes together is several times cheaper.
for queue, tokens in pairs(done) do
  local end_jobs = import('endings')
  local remove_from_processing = import('processing')
  local owners = owners_key(queue)
  local jobs = redis.call('HMGET', owners, unpack(tokens))
  local reported = reports and {}
  for index = #jobs, 1, -1 do
    if not jobs[index] then
      add(reply, 'refused', tokens[index])
      table.remove(jobs, index)
    elseif reports then
      reported[#reported + 1] = reports[tokens[index]]
    end
  end
  end_jobs(queue, 'succeeded', jobs, reported)
  remove_from_processing(queue, jobs, now - select(3, owner_of(tokens[1])))
  redis.call('HDEL', owners, unpack(tokens))
  redis.call('HDEL', held, unpack(tokens))
  if tenancy and tenancy[queue] and tenancy[queue].concurrency then
    local free_slots = import('tenant_slots')
    pcall(free_slots, queue, tokens)
  end
end
if others then
  local settle_all = import('settle')
  settle_all(others, reply, tenancy, keep)
end
-- When a call is sent again, its tokens own nothing because the first sending settled them.
if repeated then reply.refused = nil end

-- A reply was lost, or Redis lost calls in a failover. Either way the executor may own jobs that it
-- does not know of, so tell it what it owns.
if step and step ~= 1 then
  local flat = redis.call('HGETALL', held)
  for index = 1, #flat, 2 do
    local _, its_executor = owner_of(flat[index])
    if its_executor == executor then add(reply, 'held', {flat[index + 1], flat[index]}) end
  end
end

if repeated then
  reply.state = 'repeated'
elseif restart then
  reply.state = 'restart'
elseif not latest or not is_live(worker) then
  reply.state = 'unleased'
elseif is_on_standby(pool, pod) then
  reply.state = 'standby'
else
  -- Fair order gives each queue that still has jobs an equal share.
  local open, finished, index = #queues, {}, 0
  while reserved < want and open > 0 do
    -- In strict order, a later queue must wait while an earlier one may have more to give.
    if bytes >= BYTE_BUDGET or (reply.cut_short and not fair) then
      reply.cut_short = true
      break
    end
    local queue = queues[index % #queues + 1]
    if not finished[queue] then
      local share = fair and math.ceil((want - reserved) / open) or want - reserved
      local ok, more = pcall(take, queue, share)
      if not ok then
        local describe_problem = import('problems')
        reply.problems[queue] = describe_problem(queue, more)
        add(reply, 'closed', queue)
      end
      if not (ok and more) then finished[queue], open = true, open - 1 end
    end
    if fair or finished[queue] then index = index + 1 end
  end
end

local idle = not reply.state and reserved < want
if not repeated and (idle or in_line) then
  local join_line, leave_line = import('line')
  me = me or cjson.decode(place)
  if idle then
    reply.place = join_line(me, polling and reserved > 0, running + reserved, reserved)
  else
    leave_line(me, polling and reserved > 0, last_served, reserved)
  end
end

if latest and not repeated then
  if last_served and #queues > 1 then
    -- The turn is kept here so that it outlasts the executor.
    redis.call('HSET', heartbeat, call_field, call, 'active', now_text, 'turn', last_served)
  elseif reserved > 0 or next(done) or others then
    redis.call('HSET', heartbeat, call_field, call, 'active', now_text)
  else
    redis.call('HSET', heartbeat, call_field, call)
  end
end
if news then
  local read_news = import('news')
  local all, names = read_news(unpack(news))
  reply.news_is_complete, result[#result + 1] = all, names
end
result[1] = cjson.encode(reply)
return result
