-- A suspect stays in `processing`, owned by a supervisor, until isolate.lua gives it a process.
local owners_key, held_key, worker_key = import('keys')
local pass_slot = import('tenant_slots')
local make_token, owner_of = import('tokens')

-- Guarantee: The supervisor owns the job under a new token, and its next heartbeat says so. The
--   caller removes the old token.
-- Inputs:
--   worker: the supervisor's id
--   queue: its name
--   token: the one under which the job is owned now
--   job: its bytes
--   exclusive: whether it needs the worker to itself
-- Result: none
local function hold_as_suspect(worker, queue, token, job, exclusive)
  local number = redis.call('HINCRBY', worker_key(worker), 'suspects', 1)
  local waiting = make_token(worker, 0, number, select(3, owner_of(token)), exclusive and 0 or 1)
  redis.call('HSET', owners_key(queue), waiting, job)
  redis.call('HSET', held_key(worker), waiting, queue)
  pass_slot(queue, token, waiting)
end

export(hold_as_suspect)
