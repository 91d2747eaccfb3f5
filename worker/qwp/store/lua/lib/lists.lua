-- Jobs join a list at the end that producers push to (ARGV[1]), and leave it at the other.

-- NEWEST and OLDEST are a list's ends, as LMOVE names them. APPEND pushes to the newest end and
-- PREPEND to the oldest. TO_OLDER is the sign with which LREM and LPOS start at the newest end.
local NEWEST, OLDEST, APPEND, PREPEND, TO_OLDER = 'LEFT', 'RIGHT', 'LPUSH', 'RPUSH', 1
if ARGV[1] == 'right' then
  NEWEST, OLDEST, APPEND, PREPEND, TO_OLDER = 'RIGHT', 'LEFT', 'RPUSH', 'LPUSH', -1
end

-- Guarantee: The index is right whichever end producers push to.
-- Inputs:
--   position: how many entries are older than the one wanted
-- Result: its index, for LINDEX or LRANGE
local function from_oldest(position)
  return TO_OLDER == 1 and -1 - position or position
end

export(NEWEST, OLDEST, APPEND, PREPEND, TO_OLDER, from_oldest)
