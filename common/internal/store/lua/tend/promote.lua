-- Moves the scheduled messages that are due into the stream. Returns when the next one is due.
-- This is move without its decoding and with its calls batched, as a million may come due at once.
local function promote()
  local due, index, moved, bytes = scored_up_to(TIMERS, now), {}, 0, 0
  -- Records are read a few at a time, since their size is not known beforehand.
  local step = math.ceil(4 * MAX_BYTES / math.max(settings.max_body, MAX_BYTES / 4))
  while moved < #due and bytes < MAX_BYTES do
    for _, record in ipairs(call('HMGET', MESSAGES, unpack(due, moved + 1, math.min(moved + step, #due)))) do
      moved = moved + 1
      if record then
        local n = #index
        index[n + 1], index[n + 2] = due[moved], append(split_record(record))
        bytes = bytes + #record
      end
    end
  end
  if #index > 0 then call('HSET', INDEX, unpack(index)) end
  if moved > 0 then
    call('ZREMRANGEBYRANK', TIMERS, 0, moved - 1)
    call('HDEL', MESSAGES, unpack(due, 1, moved))
  end
  return first_score(TIMERS)
end
