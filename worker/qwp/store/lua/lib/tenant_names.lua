-- Reading a job's tenant from its payload.

local MAX_READ_BYTES = 17 * 1048576 -- a job so large is failed unread, whoever it belongs to
local MAX_NAME_BYTES, KEPT_NAME_BYTES = 200, 150
local EXACT_BELOW = 2 ^ 53
local printed = {} -- number -> its text, which takes Redis as long to print as to run a command

-- Guarantee: A whole number keeps all its digits, although cjson has rounded it.
-- Inputs:
--   number: as cjson read it
--   job: its bytes
--   field: the name under which the number stands
-- Result: the number as text
local function number_as_name(number, job, field)
  if number % 1 ~= 0 then return tostring(number) end
  if math.abs(number) < EXACT_BELOW then
    printed[number] = string.format('%d', number)
    return printed[number]
  end
  local pattern = '"' .. string.gsub(field, '%p', '%%%0') .. '"%s*:%s*(%-?%d+)'
  for digits in string.gmatch(job, pattern) do
    if tonumber(digits) == number then return digits end
  end
  return tostring(number)
end

-- Guarantee: 768, 768.0 and "768" give one name. Anything but text or a number gives '', as does a
--   job that cannot be read. A long name is cut, and ends in a digest. It never raises.
-- Inputs:
--   job: its bytes
--   field: the payload's field that names the tenant
-- Result: the name; and the job's fields, or an empty table
local function tenant_of(job, field)
  if #job > MAX_READ_BYTES then return '', {} end
  local readable, fields = pcall(cjson.decode, job)
  if not readable or type(fields) ~= 'table' then return '', {} end
  local name = type(fields.payload) == 'table' and fields.payload[field]
  if type(name) == 'number' then name = printed[name] or number_as_name(name, job, field) end
  if type(name) ~= 'string' then return '', fields end
  if #name > MAX_NAME_BYTES then
    name = string.sub(name, 1, KEPT_NAME_BYTES) .. '~' .. redis.sha1hex(name)
  end
  return name, fields
end

export(tenant_of)
