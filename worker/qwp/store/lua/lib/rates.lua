-- Rate limits. A queue's list, or a tenant's, holds the times of its latest starts, newest first.
local now = import('clock')

-- Guarantee: It only reads.
-- Inputs:
--   starts: the list's key
--   limits: a list of {jobs, ms}: at most so many jobs start in so long
--   count: how many starts are wanted
--   except: the index of a recorded start that is not to count, or nil
-- Result: how many of them every limit allows now; and if none, the ms until one may start
local function within_rate_limits(starts, limits, count, except)
  local wait
  for _, limit in ipairs(limits) do
    -- How long the start that follows `earlier` new ones would have to wait, if at all.
    local function wait_after(earlier)
      local index = limit[1] - 1 - earlier
      if except and index >= except then index = index + 1 end
      local started = redis.call('LINDEX', starts, index)
      return started and started + limit[2] > now and started + limit[2] - now
    end
    -- If one start must wait, so must all later ones. Far below the limit, one look is enough.
    count = math.min(count, limit[1])
    local allowed, tried = 0, math.max(count - 1, 0)
    repeat
      local its_wait = wait_after(tried)
      if its_wait and tried == 0 then wait = math.max(wait or 0, its_wait) end
      if its_wait then count = tried else allowed = tried + 1 end
      tried = math.floor((allowed + count) / 2)
    until allowed >= count
  end
  return count, wait
end

-- Guarantee: The list keeps as many starts as the largest limit needs.
-- Inputs:
--   starts: the list's key
--   limits: as for within_rate_limits
--   count: how many jobs start now
-- Result: none
local function record_starts(starts, limits, count)
  local kept, started = 0, string.format('%d', now)
  for _, limit in ipairs(limits) do kept = math.max(kept, limit[1]) end
  for _ = 1, count do redis.call('LPUSH', starts, started) end
  redis.call('LTRIM', starts, 0, kept - 1)
end

export(within_rate_limits, record_starts)
