#!lua flags=allow-oom
-- Replace what an owner has declared, and change the schedules to match.
--
-- Guarantee: Nothing changes if the owner's declarations have changed since the caller read them,
--   or a new schedule's first tick has passed. A schedule lasts while any owner has it. The caller
--   keeps to the limits in qwp.schedules, which bound the work.
-- Inputs:
--   owner: a pool, or ''
--   version: the one that the caller read
--   new_version: '' if the owner is left with nothing
--   added: a list of qwp.store.declarations._Added
--   removed: the ids of the schedules that the owner gives up
--   bodies: the owner's Declared, as JSON
-- Result: 1 if it was done, or 0

local declared_key, schedule_owners_key, schedule_key, ticks_key, queues_key = import('keys')
local worker_key, workers_key = import('keys')
local now = import('clock')
local set_next_tick = import('next_tick')
local request = import('request')

local owner = request.owner
if (redis.call('HGET', declared_key(owner), 'version') or '') ~= request.version then return 0 end
for _, added in ipairs(request.added) do
  if added.tick * 1000 <= now then return 0 end
end

local function owners_of(id)
  return cjson.decode(redis.call('HGET', schedule_key(id), 'owners') or '{}')
end

local function set_source(id, source)
  local owners = owners_of(id)
  owners[owner] = source
  redis.call('HSET', schedule_key(id), 'owners', cjson.encode(owners))
end

local function is_ours_alone(id)
  local owners = owners_of(id)
  owners[owner] = nil
  return next(owners) == nil
end

-- An edited schedule keeps its next tick, unless its times were edited. It keeps its history too,
-- unless the old one goes on for another owner.
local function create(added)
  local tick = added.tick
  if added.replaces then
    if is_ours_alone(added.replaces) then
      redis.call('COPY', schedule_key(added.replaces), schedule_key(added.id))
    end
    tick = added.same_times and redis.call('ZSCORE', ticks_key, added.replaces) or tick
  end
  redis.call('HSET', schedule_key(added.id), 'schedule', added.schedule, 'queue', added.queue,
    'owners', '{}')
  redis.call('SADD', queues_key, added.queue)
  set_next_tick(added.id, added.queue, tick)
end

for _, added in ipairs(request.added) do
  if not redis.call('ZSCORE', ticks_key, added.id) then create(added) end
  set_source(added.id, added.source)
  local append = added.push_side == 'right' and 'RPUSH' or 'LPUSH'
  redis.call('HSET', schedule_key(added.id), 'append', append)
end
for _, id in ipairs(request.removed) do
  local queue = redis.call('HGET', schedule_key(id), 'queue')
  if not is_ours_alone(id) then
    set_source(id, nil)
  elseif queue then
    set_next_tick(id, queue, nil)
    redis.call('DEL', schedule_key(id))
  end
end

if request.new_version == '' then
  redis.call('DEL', declared_key(owner))
  redis.call('SREM', schedule_owners_key, owner)
else
  redis.call('HSET', declared_key(owner), 'version', request.new_version, 'json', ARGV[3])
  redis.call('SADD', schedule_owners_key, owner)
end

-- Workers don't look for schedules while there are none, so their next heartbeat must tell them.
if #request.added > 0 then
  for _, worker in ipairs(redis.call('ZRANGE', workers_key, 0, -1)) do
    redis.call('HSET', worker_key(worker), 'scheduled_at', now)
  end
end
return 1
