-- Telling a worker which queues deserve a look.
local queues_key, active_key = import('keys')
local now = import('clock')

-- Guarantee: It only reads, and returns at most 5,000 names: those that were marked last.
-- Inputs:
--   few: with up to so many known queues, return them all; -1 never does
--   since: Unix ms; otherwise return those that were marked active since then
--   within: ms; but none that was last marked longer ago than this
-- Result: whether these are all the known queues; and the names
local function read_news(few, since, within)
  if few >= 0 and redis.call('SCARD', queues_key) <= few then
    return true, redis.call('SMEMBERS', queues_key)
  end
  local oldest = math.max(math.min(since, now), now - within)
  return false, redis.call('ZRANGE', active_key, '+inf', oldest, 'BYSCORE', 'REV', 'LIMIT', 0, 5000)
end

export(read_news)
