-- Why a queue could not be used. Redis's WRONGTYPE does not say which key it means.
local function describe_problem(queue, failure)
  local expected = {
    [pending_key(queue)] = 'list', [processing_key(queue)] = 'list', [failed_key(queue)] = 'list',
    [exhausted_key(queue)] = 'list', [delayed_key(queue)] = 'zset',
  }
  for key, kind in pairs(expected) do
    local found = redis.pcall('TYPE', key).ok
    if found and found ~= 'none' and found ~= kind then
      return 'WRONGTYPE: the key ' .. key .. ' is a ' .. found .. ', not a ' .. kind
    end
  end
  return tostring(type(failure) == 'table' and failure.err or failure)
end
