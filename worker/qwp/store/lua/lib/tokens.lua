-- A running job is owned under a token. This is the only Lua that knows a token's format.
local owners_key = import('keys')

-- Guarantee: qwp.protocol.OwnerToken reads the same five fields back.
-- Inputs:
--   worker: its id, which has no colon
--   executor: its number within the worker
--   call: the number of the executor's call
--   reserved_at_ms: Unix ms
--   position: among the jobs that this call reserves, from 1
-- Result: the token
local function make_token(worker, executor, call, reserved_at_ms, position)
  return worker .. ':' .. executor .. ':' .. call .. ':' .. reserved_at_ms .. ':'
    .. string.format('%d', position)
end

-- Guarantee: It never raises, whatever the token holds.
-- Inputs:
--   token: as make_token made it
-- Result: the worker's id and the executor's number, both as text
local function owner_of(token)
  return string.match(token, '^([^:]*):?([^:]*)')
end

-- Guarantee: It only reads, but reads every token of the queue, so do not call it for each job.
-- Inputs:
--   worker: its id
--   executor: its number within the worker
--   queue: its name
-- Result: the tokens under which that executor owns jobs of the queue
local function tokens_of(worker, executor, queue)
  local tokens, wanted = {}, tostring(executor)
  for _, token in ipairs(redis.call('HKEYS', owners_key(queue))) do
    local its_worker, its_executor = owner_of(token)
    if its_worker == worker and its_executor == wanted then tokens[#tokens + 1] = token end
  end
  return tokens
end

export(make_token, owner_of, tokens_of)
