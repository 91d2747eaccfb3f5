local HEARTBEAT_SHOWN_MS = 5 * 60 * 1000 -- how long a heartbeat is shown

local function is_live(worker)
  return tonumber(redis.call('ZSCORE', leases_key, worker) or 0) > now
end
