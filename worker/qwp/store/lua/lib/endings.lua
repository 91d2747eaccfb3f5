-- The one place where jobs end. Whatever must follow a job's end belongs here.
local failed_key, exhausted_key, processed_total_key, failed_total_key = import('keys')
local exhausted_total_key, counters_key = import('keys')
local APPEND = import('lists')

-- Guarantee: The jobs are counted, and kept if they have failed or are exhausted. If it raises, it
--   has written nothing. Scripts don't roll back, so call it before removing the jobs from their
--   source.
-- Inputs:
--   queue: its name
--   ending: 'succeeded', 'failed', 'exhausted', 'cancelled', 'deleted' or 'trimmed'
--   jobs: a list of the jobs' bytes, as they are to be kept; it may be empty
--   reports: for the records that end with them, as end_records takes them; or false for none.
--     Leave it out for jobs that were waiting, whose records are found from their bytes.
-- Result: none
local function end_jobs(queue, ending, jobs, reports)
  if #jobs == 0 then return end
  local count = string.format('%d', #jobs)
  -- PHP shares the first three counters. If one holds no number, the jobs must end all the same.
  if ending == 'succeeded' then
    redis.pcall('INCRBY', processed_total_key(queue), count)
  elseif ending == 'failed' then
    redis.call(APPEND, failed_key(queue), unpack(jobs))
    redis.pcall('INCRBY', failed_total_key(queue), count)
  elseif ending == 'exhausted' then
    redis.call(APPEND, exhausted_key(queue), unpack(jobs))
    redis.pcall('INCRBY', exhausted_total_key(queue), count)
  elseif ending == 'cancelled' or ending == 'deleted' or ending == 'trimmed' then
    -- The count is the only trace of these jobs. If it cannot be written, they are not dropped.
    redis.call('HINCRBY', counters_key(queue), ending, count)
  else
    error('no such ending: ' .. ending)
  end
  for index = 1, #jobs do
    if string.find(jobs[index], '^{"unique_key":"schedule:') then
      local note_tick_ending = import('tick_endings')
      note_tick_ending(ending, jobs[index])
    end
  end
  if reports == nil then
    local end_records_of_dropped = import('dropped_records')
    end_records_of_dropped(queue, ending, jobs)
  elseif reports then
    local end_records = import('record_endings')
    end_records(queue, ending, reports)
  end
end

export(end_jobs)
