-- A client sends a call again when its connection drops, without knowing whether the first ran.
local sender_key = import('keys')
local request = import('request')

-- Guarantee: A call that is sent again changes nothing, and gets the first answer. The request
--   names its `sender`, which has one call on the way at a time, and numbers its `call`, upwards.
-- Inputs:
--   change: makes the change, and returns the answer, as a string
-- Result: that answer
local function once(change)
  local receipt = sender_key(request.sender)
  local call, reply = string.match(redis.call('GET', receipt) or '0 ', '(%d+) (.*)')
  if request.call <= tonumber(call) then return reply end
  reply = change()
  -- A client resends a call for a few seconds only, so this record may expire.
  redis.call('SET', receipt, request.call .. ' ' .. reply, 'EX', 300)
  return reply
end

export(once)
