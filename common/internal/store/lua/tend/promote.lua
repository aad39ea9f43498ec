local MAX_STEP = 250

-- A shard whose first timer is overdue by more than this has a flood.
local FLOOD_AGE = 100

-- How many messages to promote now, and whether that holds some back. A flood that is paced gives up
-- so many each millisecond, besides as many as have just come due, so it shrinks whatever the load.
local function step_of(pace)
  if pace == 0 or (first_score(TIMERS) or now) >= now - FLOOD_AGE then return MAX_STEP, false end
  local planned = tonumber(next_visit) or now
  if planned > now + 1 then planned = now end
  if planned > now then return 0, true end -- Another reaper has taken this millisecond's.
  local step = pace + call('ZCOUNT', TIMERS, planned, now)
  return math.min(step, MAX_STEP), step < MAX_STEP
end

-- Moves the scheduled messages that are due into the stream. Returns how many, when to do so next,
-- and whether the shard has a flood.
-- This is move without its decoding and with its calls batched, as a million may come due at once.
local function promote(pace)
  local step, paced = step_of(pace)
  local due, index, n, moved, bytes = step > 0 and scored_up_to(TIMERS, now, step) or {}, {}, 0, 0, 0
  if #due > 0 then prepare_to_append() end
  -- Records are read a few at a time, since their size is not known beforehand.
  local few = math.ceil(4 * MAX_BYTES / math.max(settings.max_body, MAX_BYTES / 4))
  while moved < #due and bytes < MAX_BYTES do
    for _, record in ipairs(call('HMGET', MESSAGES, unpack(due, moved + 1, math.min(moved + few, #due)))) do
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
  if not next_due or next_due >= now - FLOOD_AGE then return moved, next_due, false end
  return moved, paced and now + 1 or now, true
end
