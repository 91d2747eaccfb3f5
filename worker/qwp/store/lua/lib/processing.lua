-- Taking a job out of `processing`. PHP shares that key, so it is a list, and LREM must walk it.
local processing_key = import('keys')
local now = import('clock')
local NEWEST = import('lists')

-- Guarantee: The cost follows the job's distance from the nearer end. It never raises.
-- Inputs:
--   queue: its name
--   job: its bytes
--   reserved_at: Unix ms. A job that was only just reserved is near the newest end.
-- Result: none
local function remove_from_processing(queue, job, reserved_at)
  local processing = processing_key(queue)
  local from = NEWEST == 'LEFT' and '1' or '-1'
  if now - reserved_at > 100 then
    local other_end = NEWEST == 'LEFT' and '-1' or '1'
    local length, reach = tonumber(redis.pcall('LLEN', processing)) or 0, 128
    while 4 * reach < length do
      if redis.call('LPOS', processing, job, 'RANK', from, 'MAXLEN', reach) then break end
      if redis.call('LPOS', processing, job, 'RANK', other_end, 'MAXLEN', reach) then
        from = other_end
        break
      end
      reach = reach * 4
    end
  end
  redis.pcall('LREM', processing, from, job)
end

export(remove_from_processing)
