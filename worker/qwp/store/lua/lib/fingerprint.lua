-- Naming a job by its bytes.

-- Guarantee: A large job costs no more than a small one. Only its start and its length are hashed,
--   which tells jobs apart because the id comes early in the JSON.
-- Inputs:
--   job: its bytes
-- Result: the job's field in the runnable_since hash
local function fingerprint(job)
  return redis.sha1hex(string.sub(job, 1, 200) .. #job)
end

export(fingerprint)
