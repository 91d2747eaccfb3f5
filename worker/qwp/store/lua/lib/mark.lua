-- A job without these bytes has not asked for a record. Looking for them costs far less than
-- parsing, and this file has no function, so a script that runs for every job can import it.

local KEEP_RESULT_MARK = 'keep_result"' -- as in qwp.job

export(KEEP_RESULT_MARK)
