#!lua flags=allow-oom
-- Kubernetes reports that a worker's container is dead.
--
-- Guarantee: Others can recover its jobs without waiting for a whole lease. If it is alive after
--   all, it loses nothing.
-- Inputs:
--   worker: its id
-- Result: none

local expire_lease = import('leases')
local request = import('request')

expire_lease(request.worker)
