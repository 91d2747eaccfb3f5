#!lua flags=allow-oom
-- Pass suspects that are waiting for a process or a slot to another worker of the group.
--
-- Guarantee: They go to a live worker that has an idle executor and no suspects waiting, if one of
--   a few chosen at random is such, and never to one on standby. It stops at the byte budget.
-- Inputs:
--   worker: the id of the one that holds them
--   group: that worker's group
--   suspects: a list of {queue, token}
-- Result: none

local owners_key, held_key, idle_key, worker_key = import('keys')
local BYTE_BUDGET = import('budget')
local is_live = import('leases')
local request = import('request')
local is_on_standby = import('standby')
local hold_as_suspect = import('suspects')
local owner_of = import('tokens')

local function has_room(worker)
  if worker == request.worker or not is_live(worker) then return false end
  local pool, pod = unpack(redis.call('HMGET', worker_key(worker), 'pool', 'pod'))
  if not pool or is_on_standby(pool, pod) then return false end
  for _, token in ipairs(redis.call('HKEYS', held_key(worker))) do
    if select(2, owner_of(token)) == '0' then return false end
  end
  return true
end

local heir
for _, member in ipairs(redis.call('ZRANDMEMBER', idle_key(request.group), 5)) do
  local worker = owner_of(member)
  heir = heir or has_room(worker) and worker
end

local bytes = 0
for _, suspect in ipairs(heir and request.suspects or {}) do
  local queue, token = unpack(suspect)
  local job = bytes < BYTE_BUDGET and redis.call('HGET', owners_key(queue), token)
  if job then
    hold_as_suspect(heir, queue, token, job, false)
    redis.call('HDEL', owners_key(queue), token)
    redis.call('HDEL', held_key(request.worker), token)
    bytes = bytes + #job
  end
end
