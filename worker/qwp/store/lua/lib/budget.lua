-- A script stops reading jobs once it has read this much, so it ends at most one job past it.

local BYTE_BUDGET = 4 * 1048576

export(BYTE_BUDGET)
