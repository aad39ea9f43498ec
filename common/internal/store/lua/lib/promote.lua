-- Makes timers ready when they are due.
--- include shard, clock, budget, pages, scores, write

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

-- Returns how many it promoted, when to do so next, and whether the shard has a flood.
-- It decodes no envelope, as a million may come due at once.
local function promote(pace)
  local step, paced = step_of(pace)
  local due, messages, taken = step > 0 and scored_up_to(TIMERS, now_text, step) or {}, {}, 0
  local page = #due > 1 and not over_budget() and page_size() or 1
  while taken < #due and (taken == 0 or not over_budget()) do
    for _, record in ipairs(call('HMGET', MESSAGES, unpack(due, taken + 1, math.min(taken + page, #due)))) do
      taken = taken + 1
      if record then
        local newline = record:find('\n', 1, true)
        add(messages, due[taken], record:sub(1, newline - 1), record:sub(newline + 1))
        count_read(record)
      end
    end
  end
  write(messages, STREAM)
  if taken > 0 then call('ZREMRANGEBYRANK', TIMERS, '0', string.format('%d', taken - 1)) end
  local next_due = first_score(TIMERS)
  if not next_due or next_due >= now - FLOOD_AGE then return taken, next_due, false end
  return taken, paced and now + 1 or now, true
end
