-- Taking jobs out of `processing`. PHP shares that key, so it is a list, and LREM must walk it.
local processing_key = import('keys')
local NEWEST = import('lists')

-- Guarantee: The cost follows each job's distance from the nearer end. It never raises.
-- Inputs:
--   queue: its name
--   jobs: a list of their bytes, oldest first
--   age_ms: since the first was reserved. One that was only just reserved is among the newest.
-- Result: none
local function remove_from_processing(queue, jobs, age_ms)
  local processing = processing_key(queue)
  local newest, oldest = '1', '-1'
  if NEWEST == 'RIGHT' then newest, oldest = oldest, newest end
  local length = age_ms > 100 and tonumber(redis.pcall('LLEN', processing)) or 0
  -- Removing the newest job first keeps each walk from the newest end short.
  for index = #jobs, 1, -1 do
    local job, from, reach = jobs[index], newest, 128
    while 4 * reach < length do
      if redis.call('LPOS', processing, job, 'RANK', newest, 'MAXLEN', reach) then break end
      if redis.call('LPOS', processing, job, 'RANK', oldest, 'MAXLEN', reach) then
        from = oldest
        break
      end
      reach = reach * 4
    end
    redis.pcall('LREM', processing, from, job)
  end
end

export(remove_from_processing)
