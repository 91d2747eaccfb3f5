#!lua flags=allow-oom
-- Read what an owner has declared, and which revisions of its code still have a worker.
--
-- Guarantee: It writes only to the calling worker's heartbeat. It searches the workers only for a
--   revision whose last known worker has gone.
-- Inputs:
--   owner: a pool, or ''
--   version: the one that the caller has already, or ''
--   worker: optional; the id of the calling worker
--   digest: of that worker's declaration
--   holders: digest -> a worker that had it, or ''; the revisions to ask about
-- Result: {now in Unix ms, the version, a Declared as JSON or '' if that is the caller's version,
--   digest -> a worker of this owner that has it and takes jobs, as JSON}

local declared_key, worker_key, leases_key = import('keys')
local now = import('clock')
local is_live = import('leases')
local request = import('request')

if request.worker and redis.call('EXISTS', worker_key(request.worker)) == 1 then
  redis.call('HSET', worker_key(request.worker), 'declaration', request.digest)
end

local function declaration_of(worker)
  local digest, pool, state = unpack(
    redis.call('HMGET', worker_key(worker), 'declaration', 'pool', 'state'))
  return pool == request.owner and state ~= 'draining' and state ~= 'standby' and digest
end

local holders, must_search = {}, false
for digest, worker in pairs(request.holders) do
  if is_live(worker) and declaration_of(worker) == digest then
    holders[digest] = worker
  else
    must_search = true
  end
end
if must_search then
  for _, worker in ipairs(redis.call('ZRANGE', leases_key, '(' .. now, '+inf', 'BYSCORE')) do
    local digest = declaration_of(worker)
    if request.holders[digest] then holders[digest] = worker end
  end
end

local key = declared_key(request.owner)
local version = redis.call('HGET', key, 'version') or ''
local declared = version ~= request.version and redis.call('HGET', key, 'json') or ''
return {now, version, declared, cjson.encode(holders)}
