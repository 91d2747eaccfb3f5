#!lua flags=allow-oom
-- Kubernetes reports a worker's container dead.
-- request: the worker's id
-- include request
-- include leases
-- include tokens
-- include owners
expire_lease(request)
