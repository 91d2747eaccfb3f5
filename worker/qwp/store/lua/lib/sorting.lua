-- Moving jobs from `pending`, where producers push them, to their tenants' lists.
local pending_key, runnable_since_key, counters_key = import('keys')
local tenants_key, turns_key, sorted_unique_key = import('keys')
local now = import('clock')
local fingerprint = import('fingerprint')
local OLDEST, PREPEND = import('lists')
local RECORDED, PUT_BACK, ESTIMATED, DATED, tenant_list = import('tenant_lists')
local tenant_of = import('tenant_names')

-- Jobs that were put back return to the front of their lists, which keeps their order only if they
-- are sorted together. So a batch goes on while it finds such jobs, up to this size.
local MAX_BATCH = 2000
local MAX_DATED_BYTES = 65536 -- each snapshot may read a DATED job

-- Guarantee: The note never overstates the wait of a job that PHP has retried.
-- Inputs:
--   job: its bytes
--   fields: the same, decoded
--   record: its value in the runnable_since hash, or false
-- Result: its note, as lib/tenant_lists.lua describes it
local function make_note(job, fields, record)
  if tonumber(record) and string.find(record, '^%+?%d+$') then
    return string.sub(record, 1, 1) == PUT_BACK and record or RECORDED .. record
  end
  local letter, since, created_at = ESTIMATED, now, tonumber(fields.created_at)
  if (tonumber(fields.attempts) or 0) == 0 then
    if created_at and created_at >= 1e9 then
      since = math.min(created_at * 1000, now)
    elseif type(fields.created_at) == 'string' and #job <= MAX_DATED_BYTES then
      letter = DATED
    end
  end
  return string.format('%s%d', letter, since)
end

-- Guarantee: The jobs are in the list, and the tenant has a turn unless it is at its limit. If it
--   raises, it has written nothing.
-- Inputs:
--   queue: its name
--   tenant: its name
--   entries: notes and jobs by turns, oldest first
--   to_front: whether they go before the jobs that the list already has
-- Result: none
local function add_to_list(queue, tenant, entries, to_front)
  local list = tenant_list(queue, tenant)
  local length
  if to_front then
    local reversed = {}
    for index = #entries, 1, -1 do reversed[#reversed + 1] = entries[index] end
    length = redis.call('LPUSH', list, unpack(reversed))
  else
    length = redis.call('RPUSH', list, unpack(entries))
  end
  if length == #entries
    and redis.call('ZADD', tenants_key(queue), string.sub(entries[1], 2), tenant) == 1 then
    redis.call('RPUSH', turns_key(queue), tenant)
  end
end

-- Guarantee: Each job keeps its bytes, and its place among its tenant's. If a tenant's list cannot
--   be written, its jobs return to `pending`, and this raises once the others are sorted.
-- Inputs:
--   queue: its name
--   rules: the queue's, as lib/tenant_limits.lua describes them
--   limit: how many jobs to move at most
--   budget: it stops once it has moved so many bytes
-- Result: how many jobs it has moved; and their bytes
local function sort_pending(queue, rules, limit, budget)
  local pending, runnable_since = pending_key(queue), runnable_since_key(queue)
  local length = redis.call('LLEN', pending)
  if length == 0 then return 0, 0 end
  -- These raise for a key of the wrong type, before any job is out of `pending`.
  redis.call('ZCARD', tenants_key(queue))
  redis.call('LLEN', turns_key(queue))
  redis.call('HSETNX', counters_key(queue), 'tenancy', cjson.encode(rules))
  local any_records = redis.call('HLEN', runnable_since) > 0

  local pop, command, field = OLDEST == 'LEFT' and 'LPOP' or 'RPOP', redis.call, rules.field
  local groups, appended, put_back, moved, bytes = {}, {}, {}, 0, 0
  while moved < math.min(limit, length, MAX_BATCH) and bytes < budget do
    local job, record = command(pop, pending), false
    if any_records then
      local known_as = fingerprint(job)
      record = command('HGET', runnable_since, known_as)
      if record then command('HDEL', runnable_since, known_as) end
    end
    local tenant, fields = tenant_of(job, field)
    local note, by_tenant = make_note(job, fields, record), appended
    if record and string.sub(note, 1, 1) == PUT_BACK then
      by_tenant, limit = put_back, math.max(limit, moved + 2)
    end
    local entries = by_tenant[tenant]
    if not entries then
      entries = {}
      by_tenant[tenant], groups[#groups + 1] = entries, {tenant, entries, by_tenant == put_back}
    end
    entries[#entries + 1], entries[#entries + 2] = note, job
    if fields.unique_key and string.find(job, '^{"unique_key":') then
      redis.pcall('SADD', sorted_unique_key(queue), redis.sha1hex(job))
    end
    moved, bytes = moved + 1, bytes + #job
  end

  local broken
  for _, group in ipairs(groups) do
    if not pcall(add_to_list, queue, unpack(group)) then
      local entries = group[2]
      for index = #entries, 2, -2 do command(PREPEND, pending, entries[index]) end
      moved, broken = moved - #entries / 2, tenant_list(queue, group[1])
    end
  end
  redis.call('HINCRBY', counters_key(queue), 'sorted', moved)
  if broken then error({err = 'WRONGTYPE: the key ' .. broken .. ' is not a list'}) end
  return moved, bytes
end

export(sort_pending)
