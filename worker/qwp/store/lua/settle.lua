#!lua flags=allow-oom
-- Settle jobs whose executor cannot, because it crashed, timed out or lost its lease.
--
-- Guarantee: A job moves only if its token still owns it, so two workers cannot both recover it.
-- Inputs:
--   settlements: as lib/settle.lua takes them
-- Result: a qwp.store.exchange.Reply as JSON, with `now`, `refused`, `stuck` and `problems`

local now = import('clock')
local request = import('request')
local settle_all = import('settle')

local reply = {now = now, problems = {}}
settle_all(request.settlements, reply)
return cjson.encode(reply)
