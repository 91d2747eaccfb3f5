local function is_on_standby(pool, pod)
  return pod ~= '' and tonumber(redis.call('HGET', standby_key(pool), pod) or 0) > now
end
