-- A schedule shows whether its last job has failed or been dropped.
local schedule_key = import('keys')

-- Guarantee: Only a job's first ending is noted, and only if it is its schedule's latest. It runs
--   no command for other jobs, and never raises.
-- Inputs:
--   ending: as end_jobs takes it
--   jobs: a list of the jobs' bytes
-- Result: none
local function note_tick_endings(ending, jobs)
  for _, job in ipairs(jobs) do
    local id, job_id = string.match(job, '^{"unique_key":"schedule:(%x+)","id":"(%x+)"')
    local last = id and redis.pcall('HMGET', schedule_key(id), 'job_id', 'ending')
    if last and last[1] == job_id and last[2] == '' then
      redis.call('HSET', schedule_key(id), 'ending', ending)
    end
  end
end

export(note_tick_endings)
