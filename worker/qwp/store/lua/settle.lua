#!lua flags=allow-oom
-- Settle jobs whose executor cannot, because it crashed, timed out or lost its lease.
--
-- Guarantee: A job moves only if its token still owns it, so two workers cannot both recover it.
--   A caller that sends its latest call again is told what that call had refused.
-- Inputs:
--   settlements: as lib/settle.lua takes them
--   tenancy: the caller's, as sort.lua takes it; it may be empty
--   worker: the caller's id
--   call: a number that differs from that of its previous call
-- Result: a qwp.store.exchange.Reply as JSON, with `now`, `refused`, `stuck`, `cancelled` and
--   `problems`

local worker_key = import('keys')
local now = import('clock')
local request = import('request')
local settle_all = import('settle')

local key, reply = worker_key(request.worker), {now = now, problems = {}}
settle_all(request.settlements, reply, request.tenancy, true)
local previous = cjson.decode(redis.call('HGET', key, 'settled') or '{}')
if previous.call == request.call then
  reply.refused, reply.cancelled = previous.refused, previous.cancelled
elseif redis.call('EXISTS', key) == 1 then
  local answer = {call = request.call, refused = reply.refused, cancelled = reply.cancelled}
  redis.call('HSET', key, 'settled', cjson.encode(answer))
end
return cjson.encode(reply)
