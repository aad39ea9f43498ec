-- A reaper's visit to a shard, with the helpers in tend/. Any number of reapers may make it.
--
-- ARGV:   revision, how many of a flood's messages to promote each millisecond (0 for no bound), and
--         the reaper's name.
-- Result: {microseconds until the next visit,
--          the time,
--          when the next timer is due, or 0 if there is none or a flood,
--          messages reclaimed,
--          entries found deleted,
--          1 if the outbox has messages to forward,
--          the cron schedules that are due}.

local MARK_INTERVAL = 5000

-- Keeps the totals as they were at two recent times, from which anyone can work out rates.
local function mark_totals()
  local totals = call('HMGET', META, 'sent', 'handled', 'failed', 'died', 'mark')
  local last = totals[5]
  if last and now - cjson.decode(last).at < MARK_INTERVAL then return end
  local mark = string.format('{"at":%d,"sent":%s,"handled":%s,"failed":%s,"died":%s}', now,
    totals[1] or '0', totals[2] or '0', totals[3] or '0', totals[4] or '0')
  call('HSET', META, 'mark', mark, 'older_mark', last or mark)
end

-- Does the chores that need no millisecond precision, and returns when they are next due.
local function upkeep()
  -- With nothing in the stream, no lease can run out for a whole one.
  local resting = call('XLEN', STREAM) == 0
  local interval = math.floor(resting and math.min(3000, settings.lease / 3) or math.min(1000, settings.lease / 4))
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
  mark_totals()

  if behind then call('HSET', META, 'behind', 1) else call('HDEL', META, 'behind') end
  return behind and now or now + interval
end

return transition(function()
  allow_at_maxmemory()
  local soonest = upkeep()
  local function need(at) soonest = math.min(soonest, at or soonest) end

  local promoted, next_promotion, flood = promote(tonumber(ARGV[2]))
  need(next_promotion)
  need(expire_indexed())
  need(expire_plain())
  local next_tick, crons = fire_ticks()
  need(next_tick)
  local next_post = first_score(OUTBOX)
  next_post = next_post and math.floor(next_post / 1000)
  need(next_post)
  need(wake_at) -- for what this visit has itself placed

  next_visit = soonest
  call('HSET', META, 'wake', soonest)
  local wait = math.max(soonest * 1000 - now_micros, 1000 * standby(ARGV[3], promoted))
  local next_timer = not flood and next_promotion or 0
  local outbox_due = next_post and next_post <= now and 1 or 0
  return {wait, now, next_timer, counts.reclaimed or 0, counts.trimmed or 0, outbox_due, crons}
end)
