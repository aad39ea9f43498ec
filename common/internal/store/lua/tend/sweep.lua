-- Each of these removes a bounded amount, and returns true if there may be more.

-- A caller's record is rewritten with each call, so its time is in the record, not in the score.
local function sweep_reply(caller)
  local seconds = (call('HGET', META, caller) or ''):match('^%d+ (%d+) ') or 0
  local ends = (seconds + 1) * 1000 + REPLAY_WINDOW
  if ends > now then return call('ZADD', SWEEP, ends, caller) end
  call('HDEL', META, caller)
  call('ZREM', SWEEP, caller)
end

local function sweep_records()
  local due = scored_up_to(SWEEP, now)
  for _, member in ipairs(due) do
    if member:find('^reply:') then
      sweep_reply(member)
    else
      call('HDEL', INDEX, member)
      call('ZREM', SWEEP, member)
    end
  end
  return #due == MAX_COUNT
end

local function sweep_dead_letters()
  if not settings.dead_retention then return false end
  local ids = scored_up_to(DEAD, now - settings.dead_retention)
  if #ids > 0 then
    call('ZREM', DEAD, unpack(ids))
    call('HDEL', MESSAGES, unpack(ids))
  end
  return #ids == MAX_COUNT
end

-- Clears what the index says of entries that another client deleted.
local function audit_index()
  local cursor = call('HGET', META, 'audit')
  if not cursor then return false end
  local page = call('HSCAN', INDEX, cursor, 'COUNT', 100)
  for i = 1, #page[2], 2 do
    local field, value = page[2][i], page[2][i + 1]
    local key = field:match('^key:(.*)$')
    if key and not find(value) then release_key({key = key, id = value}) end
    if field:find('^%d') and not load_entry(value) then call('HDEL', INDEX, field) end
  end
  if page[1] == '0' then call('HDEL', META, 'audit') else call('HSET', META, 'audit', page[1]) end
  return page[1] ~= '0'
end
