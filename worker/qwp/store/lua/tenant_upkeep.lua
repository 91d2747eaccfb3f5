#!lua flags=allow-oom
-- Sort new jobs while executors are busy, and give turns back to tenants that may have one again.
--
-- Guarantee: Over a few calls, every slot whose job was recovered by another release is freed, and
--   every tenant at its limit is judged anew by these rules. A call stops at 500 jobs or at the
--   byte budget, and a broken queue does not hold up the others.
-- Inputs:
--   queues: names
--   tenancy: queue -> its rules, as lib/tenant_limits.lua describes them; '' is for all others
--   cursors: the last call's
-- Result: a qwp.store.tenants.UpkeepReply, as JSON
--   wait: ms until there is more to do, if that is known
--   cursors: queue -> how far its slots and its limited tenants have been checked
--   problems: queue -> why it could not be used

local pending_key, tenants_key, tenant_slots_key, limited_key, counters_key = import('keys')
local BYTE_BUDGET = import('budget')
local now = import('clock')
local describe_problem = import('problems')
local mark_active = import('queues')
local request = import('request')
local sort_pending = import('sorting')
local allowance, give_turn_back, end_rests = import('tenant_limits')
local forget_if_idle = import('tenant_lists')
local free_leaked_slots = import('tenant_slots')

local reply = {cursors = {}, problems = {}}
local jobs_left, bytes_left = 500, BYTE_BUDGET

local function call_again_in(wait)
  reply.wait = wait and math.min(reply.wait or wait, wait) or reply.wait
end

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
  return following
end

local function keep_up(queue)
  local pending, tenants = pending_key(queue), tenants_key(queue)
  if redis.call('EXISTS', pending, tenants, tenant_slots_key(queue)) == 0 then return end
  local rules = request.tenancy[queue] or request.tenancy['']
  local moved, bytes = sort_pending(queue, rules, jobs_left, bytes_left)
  jobs_left, bytes_left = jobs_left - moved, bytes_left - bytes
  if redis.call('EXISTS', pending) == 1 then call_again_in(0) end
  redis.call('HSET', counters_key(queue), 'tenancy', cjson.encode(rules))

  local slots, limited = unpack(request.cursors[queue] or {'0', '0'})
  reply.cursors[queue] = {free_leaked_slots(queue, slots), judge_limited(queue, rules, limited)}
  call_again_in(end_rests(queue))
  forget_if_idle(queue)
  mark_active(queue)
end

-- One queue's flood can use up a call's limit, so the clock picks which queue is first.
for index = 1, #request.queues do
  local queue = request.queues[(now + index) % #request.queues + 1]
  local ok, failure = pcall(keep_up, queue)
  if not ok then reply.problems[queue] = describe_problem(queue, failure) end
end
return cjson.encode(reply)
