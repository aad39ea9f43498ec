-- Counts the shard's messages by state.
--
-- ARGV:   revision.
-- Result: {scheduled, ready, running, dead, outbox, schedules, then the totals that TOTALS names}.

local TOTALS = {'sent', 'handled', 'failed', 'died', 'cancelled', 'replaced', 'reclaimed', 'trimmed'}

return transition(function()
  local running = pending()
  -- Trimming by another client can leave more entries pending than the stream has.
  local stats = {members(TIMERS), math.max(call('XLEN', STREAM) - running, 0), running, members(DEAD), members(OUTBOX), members(TICKS)}
  for _, total in ipairs(call('HMGET', META, unpack(TOTALS))) do stats[#stats + 1] = tonumber(total) or 0 end
  return stats
end)
