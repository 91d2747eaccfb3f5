-- Finding an entry of a list by its age.
local TO_OLDER = import('lists')

-- Guarantee: The index is right whichever end producers push to.
-- Inputs:
--   position: how many entries are older than the one wanted
-- Result: its index, for LINDEX or LRANGE
local function from_oldest(position)
  return TO_OLDER == 1 and -1 - position or position
end

export(from_oldest)
