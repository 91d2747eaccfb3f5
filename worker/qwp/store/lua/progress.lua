#!lua flags=allow-oom
-- Write the progress of an executor's running jobs, and tell it which have been cancelled.
--
-- Guarantee: A call that comes after a run has ended writes nothing for it.
-- Inputs:
--   reports: token -> the job's id, and then fields and their values by turns
-- Result: the tokens of those that have been cancelled

local is_cancelled, note_progress = import('record_moves')
local read_record = import('records')
local request = import('request')

local cancelled = {}
for token, report in pairs(request.reports) do
  note_progress(token, report)
  local record = read_record(report[1])
  if record and is_cancelled(record) then cancelled[#cancelled + 1] = token end
end
return cancelled
