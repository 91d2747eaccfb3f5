#!lua flags=allow-oom
-- Read neighbouring entries of one of a queue's lists, or of `delayed`.
--
-- Guarantee: It writes nothing. It stops at the byte budget, but reads `at_least` entries if there
--   are so many.
-- Inputs:
--   queue: its name
--   kind: 'pending', 'processing', 'failed', 'exhausted' or 'delayed'
--   tenant: with 'pending', whose list to read instead, as lib/pending_lists.lua takes it
--   start: the first position wanted; a position is how many entries are older, or due sooner
--   stop: the position after the last one wanted
--   limit: how many entries to read at most
--   at_least: how many to read even if they use up the budget
--   backwards: whether to begin at `stop` instead of `start`
--   length: if the list is shorter than this by now, `start` moves back by as much
-- Result: {the position of the first entry that was read, the entries, their scores in `delayed`,
--   the list's length, and for `pending` itself how many jobs are in tenants' lists}

local pending_key, processing_key, failed_key, exhausted_key, delayed_key = import('keys')
local counters_key = import('keys')
local BYTE_BUDGET = import('budget')
local TO_OLDER = import('lists')
local open_pending = import('pending_lists')
local reader = import('reader')
local request = import('request')

local queue, is_list = request.queue, request.kind ~= 'delayed'
local key = ({
  pending = pending_key(queue), processing = processing_key(queue), failed = failed_key(queue),
  exhausted = exhausted_key(queue), delayed = delayed_key(queue),
})[request.kind]

local of_tenant = request.tenant and open_pending(queue, request.tenant)
local length = of_tenant and of_tenant.length or redis.call(is_list and 'LLEN' or 'ZCARD', key)
local shrunk = math.max(request.length - length, 0)
local first, last, step = math.max(request.start - shrunk, 0), math.min(request.stop, length) - 1, 1
if request.backwards then first, last, step = last, first, -1 end

local read = of_tenant and of_tenant.read or reader(key, length, TO_OLDER)
local entries, scores, bytes_left = {}, {}, BYTE_BUDGET
for position = first, last, step do
  local count = #entries + 1
  local entry, cost
  if is_list then
    entry, cost = read(position, step)
  else
    entry, scores[count] = unpack(redis.call('ZRANGE', key, position, position, 'WITHSCORES'))
  end
  entries[count], bytes_left = entry, bytes_left - (cost or #entry)
  -- The next entry is likely to be as large as this one, so stop if that would not fit.
  if count == request.limit or (bytes_left < #entry and count >= request.at_least) then break end
end
local in_lists = request.kind == 'pending' and not of_tenant
  and tonumber(redis.pcall('HGET', counters_key(queue), 'sorted'))
return {first, entries, scores, length, math.max(in_lists or 0, 0)}
