-- Building a reply that is sent as JSON.

-- Guarantee: A reply holds no empty list, which cjson would write as {}: the first item makes it.
-- Inputs:
--   reply: the table to change
--   field: the name of the list in it
--   item: what to append
-- Result: none
local function add(reply, field, item)
  local list = reply[field] or {}
  list[#list + 1] = item
  reply[field] = list
end

export(add)
