-- While a stream has this many entries, more would only wait there. Promotion then takes small steps
-- with pauses, which leaves Redis free for the timers of other queues.
local AMPLE, FULL_STEP, SMALL_STEP = 2000, 250, 100

-- Moves the scheduled messages that are due into the stream. Returns when to do so next.
-- This is move without its decoding and with its calls batched, as a million may come due at once.
local function promote()
  local unhurried = call('XLEN', STREAM) >= AMPLE
  local due, index, n, moved, bytes = scored_up_to(TIMERS, now, unhurried and SMALL_STEP or FULL_STEP), {}, 0, 0, 0
  if #due > 0 then prepare_to_append() end
  -- Records are read a few at a time, since their size is not known beforehand.
  local step = math.ceil(4 * MAX_BYTES / math.max(settings.max_body, MAX_BYTES / 4))
  while moved < #due and bytes < MAX_BYTES do
    for _, record in ipairs(call('HMGET', MESSAGES, unpack(due, moved + 1, math.min(moved + step, #due)))) do
      moved = moved + 1
      if record then
        local newline = record:find('\n', 1, true)
        local entry = call('XADD', STREAM, '*', '_due', record:sub(1, newline - 1), 'body', record:sub(newline + 1))
        index[n + 1], index[n + 2], n, bytes = due[moved], entry, n + 2, bytes + #record
      end
    end
  end
  if n > 0 then call('HSET', MESSAGES, unpack(index)) end
  if moved > 0 then call('ZREMRANGEBYRANK', TIMERS, 0, moved - 1) end
  local next_due = first_score(TIMERS)
  return next_due and unhurried and math.max(next_due, now + 1) or next_due
end
