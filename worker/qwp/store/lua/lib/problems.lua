-- Saying why a queue could not be used.
local pending_key, processing_key, failed_key, exhausted_key, delayed_key = import('keys')
local owners_key, rate_key = import('keys')

-- Guarantee: If a key that the queue cannot do without has the wrong type, the message names that
--   key, which Redis's own WRONGTYPE does not. It never raises.
-- Inputs:
--   queue: its name
--   failure: the error that pcall caught
-- Result: a message for the log
local function describe_problem(queue, failure)
  local expected = {
    [pending_key(queue)] = 'list', [processing_key(queue)] = 'list', [failed_key(queue)] = 'list',
    [exhausted_key(queue)] = 'list', [delayed_key(queue)] = 'zset', [owners_key(queue)] = 'hash',
    [rate_key(queue)] = 'list',
  }
  for key, kind in pairs(expected) do
    local found = redis.pcall('TYPE', key).ok
    if found and found ~= 'none' and found ~= kind then
      return 'WRONGTYPE: the key ' .. key .. ' is a ' .. found .. ', not a ' .. kind
    end
  end
  return tostring(type(failure) == 'table' and failure.err or failure)
end

export(describe_problem)
