-- Reading neighbouring entries of a list that may be very long, and whose entries may be large.
local BYTE_BUDGET = import('budget')

-- Redis reaches a position by hopping over the list's nodes from the nearer end. A node holds 8 KiB
-- of entries, and a hop takes about as long as reading four bytes.
local NODE_BYTES, HOP_BYTES = 8192, 4

-- Guarantee: It only reads. An entry's size is unknown until it has been read, so entries are read
--   singly near the ends. Further in, where getting there costs more than reading, up to 32 are
--   read at once, if those so far were small.
-- Inputs:
--   list: its key
--   length: how many entries it has
--   to_older: as in lib/lists.lua, for this list
-- Result: a function of a position, and of the direction in which the caller goes on (1 or -1). It
--   returns that entry, and the bytes to charge to the budget.
local function reader(list, length, to_older)
  local range, first, last, largest = {}, 0, -1, nil
  return function(position, direction)
    local cost = 0
    if position < first or position > last then
      local distance = math.min(position, length - position)
      local more = largest and math.floor(math.min(distance / 1024, BYTE_BUDGET / 8 / largest, 31))
      local other = math.max(math.min(position + direction * (more or 0), length - 1), 0)
      first, last = math.min(position, other), math.max(position, other)
      local left, right = first, last
      if to_older == 1 then left, right = -1 - last, -1 - first end
      range = redis.call('LRANGE', list, left, right)
      cost = distance * math.min(#range[1], NODE_BYTES) / NODE_BYTES * HOP_BYTES
    end
    local entry = range[to_older == 1 and last - position + 1 or position - first + 1]
    largest = math.max(largest or 1, #entry)
    return entry, cost + #entry
  end
end

export(reader)
