-- A client sends a call again when its connection drops, without knowing whether the first ran.
local sender_key = import('keys')
local request = import('request')

-- Guarantee: A call that is sent again changes nothing, and gets the first answer. The request
--   names its `sender`, and numbers its `call`.
-- Inputs:
--   change: makes the change, and returns a list of numbers: first, how many jobs it changed
-- Result: that list, as JSON
local function once(change)
  local receipt = sender_key(request.sender)
  local call, reply = string.match(redis.call('GET', receipt) or '0 ', '(%d+) (.*)')
  if request.call <= tonumber(call) then return reply end
  reply = cjson.encode(change())
  redis.call('SET', receipt, request.call .. ' ' .. reply, 'EX', 300)
  return reply
end

export(once)
