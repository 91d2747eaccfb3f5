#!lua flags=allow-oom
-- Pause or resume a queue.
--
-- Guarantee: It works on a full Redis, which would refuse a plain SADD.
-- Inputs:
--   queue: its name
--   paused: true to pause, false to resume
-- Result: 1 if that changed anything, otherwise 0

local paused_key = import('keys')
local request = import('request')

return redis.call(request.paused and 'SADD' or 'SREM', paused_key, request.queue)
