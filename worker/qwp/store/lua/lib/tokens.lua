-- An owner's token, as qwp.protocol.OwnerToken reads it.
local function make_token(worker, executor, call, reserved_at_ms, position)
  return worker .. ':' .. executor .. ':' .. call .. ':' .. reserved_at_ms .. ':'
    .. string.format('%d', position)
end

-- The worker and the executor, both as text.
local function owner_of(token)
  return string.match(token, '^([^:]*):?([^:]*)')
end

-- The tokens under which one executor owns jobs of this queue.
local function tokens_of(worker, executor, queue)
  local tokens, wanted = {}, tostring(executor)
  for _, token in ipairs(redis.call('HKEYS', owners_key(queue))) do
    local its_worker, its_executor = owner_of(token)
    if its_worker == worker and its_executor == wanted then tokens[#tokens + 1] = token end
  end
  return tokens
end
