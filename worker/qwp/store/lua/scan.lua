#!lua flags=allow-oom
-- One step of discovering queues: SCAN a little, and register those whose keys turn up.
--
-- Guarantee: However many callers share the scan, only one of them advances it. Another takes over
--   when that one is 3 s late.
-- Inputs:
--   scanner: the caller's id, to take part in the shared scan
--   cursor: instead of `scanner`, where the caller's own scan has got to; '0' starts one
-- Result: {the next cursor, which is '0' after a whole pass; ms until the caller should call again}

local prefix, queues_key, scan_key = import('keys')
local now = import('clock')
local mark_active = import('queues')
local request = import('request')

local KEYS_PER_STEP, PAUSE_MS, TAKEOVER_MS = 500, 20, 3000
local KINDS = {pending = true, processing = true, failed = true, exhausted = true, delayed = true}

local function scan(cursor)
  local start = prefix .. 'queue:'
  local pattern = string.gsub(start, '[%*%?%[%]\\]', '\\%0') .. '*'
  local next_cursor, keys = unpack(
    redis.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', KEYS_PER_STEP))
  for _, key in ipairs(keys) do
    local name, kind = string.match(string.sub(key, #start + 1), '^(.+):(%a+)$')
    if KINDS[kind] and redis.call('SADD', queues_key, name) == 1 then mark_active(name) end
  end
  return next_cursor
end

if request.cursor then return {scan(request.cursor), 0} end

local scanner, due, cursor, began = unpack(
  redis.call('HMGET', scan_key, 'scanner', 'due', 'cursor', 'began'))
if scanner and scanner ~= request.scanner and now < due + TAKEOVER_MS then
  return {cursor, due + TAKEOVER_MS - now}
end
if not cursor or cursor == '0' then began = now end
cursor = scan(cursor or '0')
-- Rest between passes for as long as one takes, so a large Redis is scanned less often.
local wait = cursor ~= '0' and PAUSE_MS or math.min(math.max(now - began, 2000), 60000)
redis.call(
  'HSET', scan_key, 'scanner', request.scanner, 'due', now + wait, 'cursor', cursor, 'began', began)
return {cursor, wait}
