-- Telling from its bytes whether a job asks for a record. Callers first look for the mark of
-- lib/mark.lua, which spares every other job from all of this.

local MAX_ID_BYTES = 200
local MAX_KEEP, KEEP_IF_TRUE = 366 * 86400, '86400' -- as in qwp.records

-- Guarantee: A number keeps all its digits, which cjson would round.
-- Inputs:
--   job: its bytes
--   id: its `id` field, decoded
-- Result: the id as Python shows it, or nil if no key should be named after it
local function id_as_text(job, id)
  if type(id) == 'string' then return #id > 0 and #id <= MAX_ID_BYTES and id or nil end
  for digits in string.gmatch(type(id) == 'number' and job or '', '"id"%s*:%s*(%d+)%s*[,}]') do
    if tonumber(digits) == id then return digits end
  end
end

-- Guarantee: It takes what PHP may write: 3600, "3600", 3600.0, true, false or null.
-- Inputs:
--   value: a `keep_result` field, decoded
-- Result: whole seconds, as text; nil if it says nothing; false if it makes no sense
local function keep_as_text(value)
  if value == nil or value == cjson.null or value == '' then return nil end
  if type(value) == 'boolean' then return value and KEEP_IF_TRUE or '0' end
  local seconds = tonumber(value) or -1
  return seconds >= 0 and string.format('%d', math.ceil(math.min(seconds, MAX_KEEP)))
end

-- Guarantee: It never raises. Our producers write both fields first, so their jobs are not parsed.
-- Inputs:
--   job: its bytes
-- Result: its id, as id_as_text gives it; its keep_result, as keep_as_text gives it; and all its
--   fields, if it was parsed
local function identify(job)
  local id, keep = string.match(job, '^{"id":"([^"\\]+)","keep_result":([1-9]%d*),')
  if id and #id <= MAX_ID_BYTES and #keep < 8 then return id, keep end
  local readable, fields = pcall(cjson.decode, job)
  if not (readable and type(fields) == 'table') then return nil end
  return id_as_text(job, fields.id), keep_as_text(fields.keep_result), fields
end

-- Guarantee: The job's other bytes stay as they are. Lua's JSON would change some values.
-- Inputs:
--   job: the bytes of an object that has a field already
--   field: as JSON, such as '"a":1'
-- Result: the job with that as its last field
local function with_field(job, field)
  local blanks = string.match(string.sub(job, -100), '}(%s*)$')
  return blanks and string.sub(job, 1, -#blanks - 2) .. ',' .. field .. '}' or job
end

export(identify, with_field)
