-- A call stops once it has handled this many bytes of jobs, so it goes over by one job at most.

local BYTE_BUDGET = 4 * 1048576

export(BYTE_BUDGET)
