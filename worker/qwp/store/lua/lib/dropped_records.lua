-- The records of waiting jobs that are deleted or trimmed.
local identify = import('followed')
local KEEP_RESULT_MARK = import('mark')
local end_records = import('record_endings')

-- Guarantee: Somebody chose to delete a job, so that counts as cancelled. A trimmed one has failed.
-- Inputs:
--   queue: its name
--   ending: 'deleted' or 'trimmed'
--   jobs: a list of their bytes
-- Result: none
local function end_records_of_dropped(queue, ending, jobs)
  local state, reason = 'cancelled', 'it was deleted while it waited'
  if ending == 'trimmed' then
    state, reason = 'failed', 'QUEUE_MAX_LEN trimmed it while it waited'
  end
  local reports = {}
  for index = 1, #jobs do
    local id = string.find(jobs[index], KEEP_RESULT_MARK, 1, true) and identify(jobs[index])
    if id then reports[#reports + 1] = {id, 'error', reason} end
  end
  end_records(queue, state, reports)
end

export(end_records_of_dropped)
