-- A running job is owned under a token. Only this and next_job.lua know a token's format.

-- Guarantee: qwp.protocol.OwnerToken reads the same five fields back.
-- Inputs:
--   worker: its id, which has no colon
--   executor: its number within the worker
--   call: the number of the executor's call
--   reserved_at_ms: Unix ms
--   position: among the jobs that this call reserves, from 1; '%d' gives a format for them all
-- Result: the token
local function make_token(worker, executor, call, reserved_at_ms, position)
  return worker .. ':' .. executor .. ':' .. call .. ':' .. reserved_at_ms .. ':' .. position
end

-- Guarantee: It never raises, whatever the token holds.
-- Inputs:
--   token: as make_token made it
-- Result: the worker's id, the executor's number and reserved_at_ms, all as text
local function owner_of(token)
  return string.match(token, '^([^:]*):?([^:]*):?[^:]*:?([^:]*)')
end

export(make_token, owner_of)
