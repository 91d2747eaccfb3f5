-- Jobs join a list at the end that producers push to (ARGV[1]), and leave it at the other.

-- NEWEST and OLDEST are a list's ends, as LMOVE names them. APPEND pushes to the newest end and
-- PREPEND to the oldest. TO_OLDER is the sign with which LREM and LPOS start at the newest end.
local NEWEST, OLDEST, APPEND, PREPEND, TO_OLDER = 'LEFT', 'RIGHT', 'LPUSH', 'RPUSH', 1
if ARGV[1] == 'right' then
  NEWEST, OLDEST, APPEND, PREPEND, TO_OLDER = 'RIGHT', 'LEFT', 'RPUSH', 'LPUSH', -1
end

export(NEWEST, OLDEST, APPEND, PREPEND, TO_OLDER)
