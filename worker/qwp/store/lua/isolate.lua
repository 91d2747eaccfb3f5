#!lua flags=allow-oom
-- Give a suspect, which its supervisor holds, to the executor that was started for it.
--
-- Guarantee: It starts only under a live lease and within its queue's rate limits. If the queue has
--   been paused, it returns to the front of `pending` instead.
-- Inputs:
--   queue: its name
--   token: the one under which the supervisor holds it
--   executor: the new executor's number
--   position: for its new token: 0 if it has the whole worker to itself, otherwise 1
--   limits: the queue's rate limits, as lib/rates.lua takes them
-- Result: {a qwp.store.exchange.Reply as JSON, the job if it is given}

local owners_key, held_key, worker_key, paused_key, rate_key = import('keys')
local now = import('clock')
local is_live = import('leases')
local within_rate_limits, record_starts = import('rates')
local request = import('request')
local settle_all = import('settle')
local make_token, owner_of = import('tokens')

local queue, waiting, limits = request.queue, request.token, request.limits
local worker, _, reserved_at = owner_of(waiting)
local reply, job = {now = now, problems = {}}, nil
-- It took a start from the rate limits when it was reserved. If it runs, that start moves to now.
local own_start = redis.call('LPOS', rate_key(queue), reserved_at)
local allowed, wait = within_rate_limits(queue, limits, 1, own_start)

if redis.call('HEXISTS', worker_key(worker), 'call:' .. request.executor) == 0
  or not is_live(worker) then
  reply.state = 'unleased'
elseif redis.call('SISMEMBER', paused_key, queue) == 1 then
  settle_all({{queue, waiting, 'unreserve', ''}}, reply)
elseif allowed == 0 then
  reply.wait = wait
else
  job = redis.call('HGET', owners_key(queue), waiting) or nil
end

if job then
  local token = make_token(worker, request.executor, 0, string.format('%d', now), request.position)
  redis.call('HSET', owners_key(queue), token, job)
  redis.call('HSET', held_key(worker), token, queue)
  redis.call('HDEL', owners_key(queue), waiting)
  redis.call('HDEL', held_key(worker), waiting)
  if own_start then redis.call('LREM', rate_key(queue), 1, reserved_at) end
  if #limits > 0 then record_starts(queue, limits, 1) end
  reply.taken = {{queue, {token}}}
end
return {cjson.encode(reply), job}
