#!lua flags=allow-oom
-- Give turns back to tenants that may have one again.
--
-- Guarantee: Over a few calls, every slot whose job was recovered by another release is freed, and
--   every tenant at its limit is judged anew by these rules. It reads no job. It leaves out the
--   remaining queues once it has checked 1,000 slots and tenants.
-- Inputs:
--   queues: names
--   tenancy: as sort.lua takes it
--   cursors: the last call's
-- Result: a qwp.store.tenants.UpkeepReply, as JSON
--   done: how many of the queues it has been through
--   wait: ms until a tenant's rate allows a job again, if any waits for that
--   cursors: queue -> how far its slots and its limited tenants have been checked
--   problems: queue -> why it could not be used

local tenants_key, tenant_slots_key, limited_key, counters_key = import('keys')
local tenant_running_key, turns_key = import('keys')
local describe_problem = import('problems')
local mark_active = import('queues')
local request = import('request')
local allowance, give_turn_back, end_rests = import('tenant_limits')
local forget_if_idle = import('tenant_lists')
local free_leaked_slots = import('tenant_slots')

local reply, checks_left = {done = 0, cursors = {}, problems = {}}, 1000

-- A rollout may have raised the limits, or removed them.
local function judge_limited(queue, rules, cursor)
  local following, flat = unpack(redis.call('ZSCAN', limited_key(queue), cursor, 'COUNT', 100))
  for index = 1, #flat, 2 do
    local _, opens_at = allowance(queue, flat[index], rules, 1)
    if not opens_at then
      give_turn_back(queue, flat[index])
    elseif opens_at < tonumber(flat[index + 1]) then
      redis.call('ZADD', limited_key(queue), opens_at, flat[index])
    end
  end
  checks_left = checks_left - #flat / 2
  return following
end

-- Someone may delete one of these keys, or Redis evict it.
local function repair(queue)
  if redis.call('EXISTS', tenant_slots_key(queue)) == 0 then
    redis.call('DEL', tenant_running_key(queue))
  end
  if redis.call('EXISTS', turns_key(queue), limited_key(queue)) == 0 then
    local forgotten = redis.call('ZRANGE', tenants_key(queue), 0, 249)
    if #forgotten > 0 then redis.call('RPUSH', turns_key(queue), unpack(forgotten)) end
  end
end

local function keep_up(queue)
  if redis.call('EXISTS', tenants_key(queue), tenant_slots_key(queue)) == 0 then return end
  local rules = request.tenancy[queue] or request.tenancy['']
  redis.call('HSET', counters_key(queue), 'tenancy', cjson.encode(rules))
  repair(queue)
  local slots, limited = unpack(request.cursors[queue] or {'0', '0'})
  local following, checked = free_leaked_slots(queue, slots)
  checks_left = checks_left - checked
  reply.cursors[queue] = {following, judge_limited(queue, rules, limited)}
  local wait = end_rests(queue)
  if wait then reply.wait = math.min(reply.wait or wait, wait) end
  forget_if_idle(queue)
  mark_active(queue)
end

for index, queue in ipairs(request.queues) do
  if checks_left <= 0 then break end
  local ok, failure = pcall(keep_up, queue)
  if not ok then reply.problems[queue] = describe_problem(queue, failure) end
  reply.done = index
end
return cjson.encode(reply)
