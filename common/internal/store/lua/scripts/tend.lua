-- A reaper's visit to a shard. Any number of reapers may make it.
--
-- ARGV:   revision, how many of a flood's messages to promote each millisecond (0 for no bound), and
--         the reaper's name.
-- Result: JSON, as Go's Visit reads it.
--- include shard, maxmemory, transition, clock, scores, upkeep, promote, expire, ticks, standby

return transition(function()
  allow_at_maxmemory()
  local soonest = upkeep()
  local function visit_by(at) soonest = math.min(soonest, at or soonest) end

  local promoted, next_promotion, flood = promote(tonumber(ARGV[2]))
  visit_by(next_promotion)
  visit_by(expire_indexed())
  visit_by(expire_plain())
  local next_tick, crons = fire_ticks()
  visit_by(next_tick)
  local next_post = first_score(OUTBOX)
  next_post = next_post and math.floor(next_post / 1000)
  visit_by(next_post)
  visit_by(wake_at) -- for what this visit has itself placed

  next_visit = soonest
  notes.wake = string.format('%d', soonest)
  return cjson.encode({
    now = now, rest_micros = math.max(soonest * 1000 - now_micros, 1000 * standby(ARGV[3], promoted)),
    next_timer = not flood and next_promotion or nil, reclaimed = counts.reclaimed, trimmed = counts.trimmed,
    outbox = next_post and next_post <= now, crons = crons[1] and crons,
  })
end)
