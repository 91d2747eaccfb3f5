-- Counting the jobs whose worker has lost its lease.
local leases_key = import('keys')
local now = import('clock')
local is_live = import('leases')
local tokens_by_worker, is_indexed, held_by = import('owners')

local FEW_RUNNING = 32 -- reading so many tokens costs less than going through the lapsed leases
local lapsed_counts, any_lapsed_without_index

-- Guarantee: It only reads. While every lease is live, the cost does not grow with `owned`.
-- Inputs:
--   queue: its name
--   owned: how many of its jobs have an owner
-- Result: how many of those are orphans
local function count_orphaned(queue, owned)
  if owned == 0 then return 0 end
  if owned > FEW_RUNNING and not lapsed_counts then
    lapsed_counts = {}
    local lapsed = redis.call('ZRANGE', leases_key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1000)
    for _, worker in ipairs(lapsed) do
      if is_indexed(worker) then
        for _, job in ipairs((held_by(worker, {}))) do
          lapsed_counts[job[1]] = (lapsed_counts[job[1]] or 0) + 1
        end
      else
        any_lapsed_without_index = true
      end
    end
  end
  if owned > FEW_RUNNING and not any_lapsed_without_index then return lapsed_counts[queue] or 0 end
  local orphaned = 0
  for worker, tokens in pairs(tokens_by_worker(queue)) do
    if not is_live(worker) then orphaned = orphaned + #tokens end
  end
  return orphaned
end

export(count_orphaned)
