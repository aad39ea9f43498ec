-- A reaper's chores that need no millisecond precision.
--- include shard, clock, settings, reclaim, sweep, audit

local MARK_INTERVAL = 5000

-- Keeps the totals as they were at two recent times, from which anyone can work out rates.
local function mark_totals()
  local sent, handled, failed, died, last = unpack(call('HMGET', META, 'sent', 'handled', 'failed', 'died', 'mark'))
  if last and now - cjson.decode(last).at < MARK_INTERVAL then return end
  local mark = string.format('{"at":%d,"sent":%s,"handled":%s,"failed":%s,"died":%s}', now,
    sent or '0', handled or '0', failed or '0', died or '0')
  call('HSET', META, 'mark', mark, 'older_mark', last or mark)
end

-- Does the chores if they are due, and returns when they next are.
local function upkeep()
  -- With nothing in the stream, no lease can run out for a whole one.
  local resting = call('XLEN', STREAM) == 0
  local interval = math.floor(resting and math.min(3000, settings.lease / 3) or math.min(1000, settings.lease / 4))
  local tended, was_behind = unpack(call('HMGET', META, 'tended', 'behind'))
  local gap = now - (tonumber(tended) or 0)
  if gap >= 0 and gap < interval and not was_behind then return now - gap + interval end
  call('HSET', META, 'tended', now)

  local more_to_reclaim = reclaim(gap)
  local more_records = sweep_records()
  local more_dead_letters = sweep_dead_letters()
  local more_to_audit = audit()
  remove_idle_consumers()
  mark_totals()

  local behind = more_to_reclaim or more_records or more_dead_letters or more_to_audit
  if behind then call('HSET', META, 'behind', 1) else call('HDEL', META, 'behind') end
  return behind and now or now + interval
end
