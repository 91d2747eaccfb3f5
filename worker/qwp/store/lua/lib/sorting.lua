-- Moving jobs from `pending`, where producers push them, to their tenants' lists.
local pending_key, runnable_since_key, counters_key = import('keys')
local tenants_key, turns_key, sorted_unique_key = import('keys')
local now = import('clock')
local fingerprint = import('fingerprint')
local OLDEST, PREPEND = import('lists')
local RECORDED, PUT_BACK, ESTIMATED, DATED, tenant_list = import('tenant_lists')
local tenant_of = import('tenant_names')

local MAX_DATED_BYTES = 65536 -- each snapshot may read a DATED job

local estimates = {} -- created_at -> its note. Most jobs of a batch share a few seconds.

-- Guarantee: The note never overstates the wait of a job that PHP has retried.
-- Inputs:
--   job: its bytes
--   fields: the same, decoded
--   timestamp: its value in the runnable_since hash, or false
-- Result: its note, as lib/tenant_lists.lua describes it
local function make_note(job, fields, timestamp)
  if timestamp and string.find(timestamp, '^%+?%d+$') then
    return string.sub(timestamp, 1, 1) == PUT_BACK and timestamp or RECORDED .. timestamp
  end
  local attempts = fields.attempts
  local created_at = (attempts == 0 or (tonumber(attempts) or 0) == 0) and fields.created_at
  if estimates[created_at] then return estimates[created_at] end
  local seconds = tonumber(created_at)
  if seconds and seconds >= 1e9 then
    estimates[created_at] = string.format('%s%d', ESTIMATED, math.min(seconds * 1000, now))
    return estimates[created_at]
  end
  local dated = type(created_at) == 'string' and #job <= MAX_DATED_BYTES
  return string.format('%s%d', dated and DATED or ESTIMATED, now)
end

-- Guarantee: The jobs are out of `pending`, and so are their runnable_since timestamps.
-- Inputs:
--   queue: its name
--   field: the payload's field that names the tenant
--   limit: how many jobs to take at most
--   budget: it stops once it has taken so many bytes
-- Result: a list of their tenants, in order; tenant -> its notes and jobs by turns; how many the
--   jobs are; and their bytes
local function pop_by_tenant(queue, field, limit, budget)
  local pending, runnable_since = pending_key(queue), runnable_since_key(queue)
  local pop, command = OLDEST == 'LEFT' and 'LPOP' or 'RPOP', redis.call
  local any_timestamps = command('HLEN', runnable_since) > 0
  local tenants, by_tenant, count, bytes = {}, {}, 0, 0
  while count < limit and bytes < budget do
    local job, timestamp = command(pop, pending), false
    if not job then break end
    count, bytes = count + 1, bytes + #job
    if any_timestamps then
      local known_as = fingerprint(job)
      timestamp = command('HGET', runnable_since, known_as)
      if timestamp then command('HDEL', runnable_since, known_as) end
    end
    local tenant, fields = tenant_of(job, field)
    local note, entries = make_note(job, fields, timestamp), by_tenant[tenant]
    if entries then
      entries[#entries + 1], entries[#entries + 2] = note, job
    else
      tenants[#tenants + 1], by_tenant[tenant] = tenant, {note, job}
    end
    if fields.unique_key and string.find(job, '^{"unique_key":') then
      redis.pcall('SADD', sorted_unique_key(queue), redis.sha1hex(job))
    end
  end
  return tenants, by_tenant, count, bytes
end

-- Guarantee: Each job keeps its bytes, and each tenant that is not at its limit has a turn. If a
--   list cannot be written, its jobs return to `pending`. It raises once the rest are sorted.
-- Inputs:
--   queue: its name; its `pending` is not empty
--   rules: the queue's, as lib/tenant_limits.lua describes them
--   limit: how many jobs to move at most
--   budget: it stops once it has moved so many bytes
-- Result: how many jobs it has moved; and their bytes
local function sort_pending(queue, rules, limit, budget)
  -- These raise for a key of the wrong type, before any job is out of `pending`.
  redis.call('ZCARD', tenants_key(queue))
  redis.call('LLEN', turns_key(queue))
  redis.call('HSETNX', counters_key(queue), 'tenancy', cjson.encode(rules))

  local tenants, by_tenant, count, bytes = pop_by_tenant(queue, rules.field, limit, budget)
  local lists, try, broken = tenant_list(queue, ''), redis.pcall, nil
  for position = 1, #tenants do
    local tenant = tenants[position]
    local entries = by_tenant[tenant]
    local length = try('RPUSH', lists .. tenant, unpack(entries))
    if type(length) == 'table' then
      for index = #entries, 2, -2 do redis.call(PREPEND, pending_key(queue), entries[index]) end
      count, broken = count - #entries / 2, lists .. tenant
    elseif length == #entries
      and redis.call('ZADD', tenants_key(queue), string.sub(entries[1], 2), tenant) == 1 then
      redis.call('RPUSH', turns_key(queue), tenant)
    end
  end
  redis.call('HINCRBY', counters_key(queue), 'sorted', count)
  if broken then error({err = 'WRONGTYPE: the key ' .. broken .. ' is not a list'}) end
  return count, bytes
end

export(sort_pending)
