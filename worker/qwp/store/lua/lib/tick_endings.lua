-- A schedule shows how its last job has ended.
local schedule_key = import('keys')

-- Guarantee: Only a schedule's latest job is noted. Deleting a failed job leaves it 'failed', but
--   a retry or a success replaces that. It never raises.
-- Inputs:
--   ending: as end_jobs takes it; or '' for a failed job that is retried
--   job: its bytes
-- Result: none
local function note_tick_ending(ending, job)
  local id, job_id = string.match(job, '^{"unique_key":"schedule:(%x+)","id":"(%x+)"')
  local last = id and redis.pcall('HMGET', schedule_key(id), 'job_id', 'ending')
  if last and last[1] == job_id and (last[2] == '' or ending == '' or ending == 'succeeded') then
    redis.call('HSET', schedule_key(id), 'ending', ending)
  end
end

export(note_tick_ending)
