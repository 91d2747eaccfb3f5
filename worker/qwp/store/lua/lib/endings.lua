-- Every job ends here: write a batch to where that ending keeps its jobs, if anywhere, and count it.
-- Scripts don't roll back, so the caller removes the jobs from their source only afterwards.
local function end_jobs(queue, ending, jobs)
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
  elseif ending == 'deleted' or ending == 'trimmed' then
    -- The count is the only trace of these jobs. If it cannot be written, they are not dropped.
    redis.call('HINCRBY', counters_key(queue), ending, count)
  else
    error('no such ending: ' .. ending)
  end
end
