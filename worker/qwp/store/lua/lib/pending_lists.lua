-- `pending`, or a tenant's list, as a list of jobs: for scripts that treat both alike.
local pending_key = import('keys')
local TO_OLDER = import('lists')
local reader = import('reader')
local tenant_list = import('tenant_lists')

-- Guarantee: It only reads.
-- Inputs:
--   queue: its name
--   tenant_bytes: the bytes of a tenant's name as a list of numbers, since JSON carries only UTF-8;
--     or false for `pending`
-- Result: {key, tenant, length, width, to_older, read}. `length` counts jobs, each of which takes
--   `width` entries. `to_older` is as in lib/lists.lua, and `read` as lib/reader.lua gives it.
local function open_pending(queue, tenant_bytes)
  local tenant = tenant_bytes and string.char(unpack(tenant_bytes))
  local key, width, to_older = pending_key(queue), 1, TO_OLDER
  if tenant then key, width, to_older = tenant_list(queue, tenant), 2, -1 end
  local entries = redis.call('LLEN', key)
  local read = reader(key, entries, to_older)
  return {
    key = key, tenant = tenant, length = entries / width, width = width, to_older = to_older,
    read = function(position, direction) return read((position + 1) * width - 1, direction) end,
  }
end

export(open_pending)
