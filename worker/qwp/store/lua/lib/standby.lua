-- The operator marks a pod that it means to remove, and a marked pod takes no more jobs.
local standby_key = import('keys')
local now = import('clock')

-- Guarantee: A marker that the operator has stopped renewing lapses, and the pod works again.
-- Inputs:
--   pool: its name
--   pod: its name, or '' outside Kubernetes
-- Result: whether the pod is marked
local function is_on_standby(pool, pod)
  return pod ~= '' and tonumber(redis.call('HGET', standby_key(pool), pod) or 0) > now
end

export(is_on_standby)
