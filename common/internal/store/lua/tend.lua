-- A reaper's visit to a shard, with the helpers in tend/. Any number of reapers may make it.
--
-- ARGV:   revision.
-- Result: {microseconds until the next visit, messages reclaimed, entries found deleted}.

-- Does the chores that need no millisecond precision, and returns when they are next due.
local function upkeep()
  local interval = math.min(1000, math.floor(settings.lease / 4))
  local state = call('HMGET', META, 'tended', 'reclaim_after', 'behind')
  local gap = now - (tonumber(state[1]) or 0)
  if gap >= 0 and gap < interval and not state[3] then return now - gap + interval end

  -- Idle times run on while Redis is frozen or down, when no consumer can renew a lease. After
  -- such a gap, they all get one lease to do so.
  local reclaim_after = tonumber(state[2]) or 0
  if gap > settings.lease / 2 then reclaim_after = math.max(reclaim_after, now + settings.lease) end
  call('HSET', META, 'tended', now, 'reclaim_after', reclaim_after)

  local behind = now >= reclaim_after and reclaim()
  behind = sweep_records() or behind
  behind = sweep_dead_letters() or behind
  behind = audit() or behind
  remove_idle_consumers()

  if behind then call('HSET', META, 'behind', 1) elseif state[3] then call('HDEL', META, 'behind') end
  return behind and now or now + interval
end

return transition(function()
  allow_at_maxmemory()
  next_visit = upkeep()
  next_visit = math.min(next_visit, promote() or next_visit)
  call('HSET', META, 'wake', next_visit)
  local wait = (next_visit - now) * 1000 - clock[2] % 1000
  return {math.max(wait, 0), counts.reclaimed or 0, counts.trimmed or 0}
end)
