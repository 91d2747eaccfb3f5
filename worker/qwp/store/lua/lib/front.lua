-- Finding the pending job that has waited longest, without reading the whole list.
--
-- Jobs join at the back, so the next one is usually the oldest. But a job that a worker puts back
-- goes to the front, with that moment as its runnable_since time. So from the front, the times fall
-- through the jobs that were put back, to the oldest job, and then rise. That allows a bisection.
local pending_key, runnable_since_key = import('keys')
local BYTE_BUDGET = import('budget')
local fingerprint = import('fingerprint')
local from_oldest = import('positions')
local was_put_back = import('waiting')

local READ_COST = 4096 -- a read takes about as long as so many more bytes would
local MAX_PARSED = 1048576

-- Guarantee: It tests only positions between the two.
-- Inputs:
--   low: a position that is taken to fail the test
--   high: a later one that is taken to pass it
--   passes: the test, given a position
-- Result: a position that passes, while the one before it fails
local function bisect(low, high, passes)
  while high - low > 1 do
    local middle = math.floor((low + high) / 2)
    if passes(middle) then high = middle else low = middle end
  end
  return high
end

-- Guarantee: It gives at most one job that has no runnable_since time. Such jobs are in the order
--   in which they joined, whatever their created_at says.
-- Inputs:
--   length: of `pending`
--   since_at: gives the runnable_since time at a position, or nil
-- Result: the front's position, and those that may hold an older job
local function candidates(length, since_at)
  local earliest = since_at(0)
  if not earliest then return {0} end
  local function ends_the_fall(position)
    local since = since_at(position)
    if not since or since > earliest then return true end
    earliest = since
  end
  local low, high = 0, 1
  while high < length and not ends_the_fall(high) do
    low, high = high, math.max(math.min(2 * high, length - 1), high + 1)
  end
  local after = bisect(low, high, ends_the_fall)
  -- The steps may have passed the oldest job, and landed on one that is only older than the first.
  local oldest = earliest == since_at(0) and 0 or bisect(0, after - 1, function(position)
    return (since_at(position) or 0) <= earliest
  end)
  local positions = oldest > 0 and {0, oldest} or {0}
  if after < length and since_at(oldest) and not since_at(after) then
    positions[#positions + 1] = after
  end
  return positions
end

-- Guarantee: It parses the job only if its timestamp leaves something open, and never a huge one.
-- Inputs:
--   job: its bytes
--   timestamp: its value in the runnable_since hash, or false
-- Result: a qwp.store.oldest_wait.FrontJob
local function describe(job, timestamp)
  local put_back = timestamp and was_put_back(timestamp)
  local found = {since = tonumber(timestamp), put_back = put_back}
  if #job > MAX_PARSED then return found end
  if timestamp and not put_back and not string.find(job, '"recoveries"', 1, true) then
    return found
  end
  local readable, fields = pcall(cjson.decode, job)
  if not readable or type(fields) ~= 'table' then return found end
  -- The first release does not mark the timestamp, but it does mark a job whose worker died.
  found.put_back = put_back or fields.recoveries == 1
  found.retried = (tonumber(fields.attempts) or 0) > 0
    or (tonumber(fields.failed_requeues) or 0) > 0
  -- A producer may have written NaN or infinity, which cjson refuses to encode. As a number, that
  -- would fail the whole snapshot, so it is sent as text.
  found.created_at = string.match(string.sub(tostring(fields.created_at), 1, 64), '^%d[%w :.+-]*$')
  return found
end

-- Guarantee: It writes nothing. It reads one job if that has no runnable_since time, and otherwise
--   a number that grows with the logarithm of the length. It gives up at the byte budget.
-- Inputs:
--   queue: its name
--   length: of its `pending`, at least 1
-- Result: a list of qwp.store.oldest_wait.FrontJob, or nil if it gave up; and the cost, in bytes
local function read_front(queue, length)
  local jobs, timestamps, cost, gave_up = {}, {}, 0, false
  local function since_at(position)
    if not jobs[position] then
      gave_up = cost >= BYTE_BUDGET
      if gave_up then return nil end
      local job = redis.call('LINDEX', pending_key(queue), from_oldest(position))
      jobs[position], cost = job, cost + #job + READ_COST
      timestamps[position] = redis.call('HGET', runnable_since_key(queue), fingerprint(job))
    end
    return tonumber(timestamps[position])
  end
  local front = candidates(length, since_at)
  if gave_up then return nil, cost end
  for index, position in ipairs(front) do
    front[index] = describe(jobs[position], timestamps[position])
  end
  return front, cost
end

export(describe, read_front)
