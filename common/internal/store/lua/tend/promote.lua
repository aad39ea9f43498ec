-- Moves the scheduled messages that are due into the stream. Returns when the next one is due.
-- This is move without its decoding and with its calls batched, as a million may come due at once.
local function promote()
  local due, index, n, moved, bytes = scored_up_to(TIMERS, now), {}, 0, 0, 0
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
  return first_score(TIMERS)
end
