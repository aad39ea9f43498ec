-- Moves the scheduled messages that are due into the stream. Returns when the next one is due.
local function promote()
  local moved, entries, bytes = {}, {}, 0
  for i, id in ipairs(scored_up_to(TIMERS, now)) do
    -- This is move without its decoding and with its writes batched, as a million may come at once.
    local record = call('HGET', MESSAGES, id)
    moved[i] = id
    if record then
      local n = #entries
      entries[n + 1], entries[n + 2] = 'entry:' .. id, append(split_record(record))
      bytes = bytes + #record
      if bytes >= MAX_BYTES then break end
    end
  end
  if #entries > 0 then call('HSET', INDEX, unpack(entries)) end
  if #moved > 0 then
    call('ZREMRANGEBYRANK', TIMERS, 0, #moved - 1)
    call('HDEL', MESSAGES, unpack(moved))
  end
  return first_score(TIMERS)
end
