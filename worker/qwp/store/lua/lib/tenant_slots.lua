-- Counting each tenant's running jobs, for --tenant-concurrency.
--
-- A slot is held under the job's token. Workers of the first release recover jobs without freeing
-- their slots, so upkeep checks the tokens against `owners`.
local tenant_slots_key, tenant_running_key, owners_key = import('keys')
local give_turn_back = import('tenant_limits')
local forget_if_idle = import('tenant_lists')

-- Guarantee: Each slot is freed once, and its tenant has a turn again. Other tokens are ignored.
-- Inputs:
--   queue: its name
--   tokens: a list of those that no longer own a job; at least one
-- Result: none
local function free_slots(queue, tokens)
  local slots, running, freed = tenant_slots_key(queue), tenant_running_key(queue), false
  for index, tenant in ipairs(redis.call('HMGET', slots, unpack(tokens))) do
    if tenant and redis.call('HDEL', slots, tokens[index]) == 1 then
      if redis.call('HINCRBY', running, tenant, '-1') <= 0 then
        redis.call('HDEL', running, tenant)
      end
      give_turn_back(queue, tenant)
      freed = true
    end
  end
  if freed and redis.call('EXISTS', slots) == 0 then forget_if_idle(queue) end
end

-- Guarantee: A job that gets a new token keeps its slot, if it has one. It never raises.
-- Inputs:
--   queue: its name
--   token: the old one
--   new_token: the new one
-- Result: none
local function pass_slot(queue, token, new_token)
  local tenant = redis.pcall('HGET', tenant_slots_key(queue), token)
  if type(tenant) ~= 'string' then return end
  redis.call('HSET', tenant_slots_key(queue), new_token, tenant)
  redis.call('HDEL', tenant_slots_key(queue), token)
end

-- Guarantee: Of the next 200 slots or so, those whose token owns no job are freed.
-- Inputs:
--   queue: its name
--   cursor: what the last call gave, or '0'
-- Result: the next cursor, which is '0' once all slots have been checked; and how many were
local function free_leaked_slots(queue, cursor)
  local following, flat = unpack(redis.call('HSCAN', tenant_slots_key(queue), cursor, 'COUNT', 200))
  for index = 1, #flat, 2 do
    if redis.call('HEXISTS', owners_key(queue), flat[index]) == 0 then
      free_slots(queue, {flat[index]})
    end
  end
  return following, #flat / 2
end

export(free_slots, pass_slot, free_leaked_slots)
