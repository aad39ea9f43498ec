-- Each of these removes a bounded amount, and returns true if there may be more.

local REPLAY_WINDOW = 120000

-- A caller's record is marked with a star, which its next call overwrites. One that still has its
-- star a whole window later is removed. So a send need not look at the clock.
local function sweep_reply(caller)
  local record = call('HGET', META, caller)
  if record and record:sub(1, 1) ~= '*' then
    call('HSET', META, caller, '*' .. record)
    call('ZADD', SWEEP, now + REPLAY_WINDOW, caller)
  else
    call('HDEL', META, caller)
    call('ZREM', SWEEP, caller)
  end
end

local function sweep_records()
  local due = scored_up_to(SWEEP, now)
  for _, member in ipairs(due) do
    if member:find('^reply:') then
      sweep_reply(member)
    else
      call('HDEL', member:find('^started:') and META or INDEX, member)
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

local function audit_message(id, value)
  local message = find(id)
  if not message and not is_record(value) then call('HDEL', MESSAGES, id) end
  if message and message.home ~= DEAD then watch_expiry(message.env) end
end

-- Applies a shorter TTL to the messages already here, and clears what is left of entries that
-- another client deleted: their ids, and then their keys.
local function audit()
  local hash, cursor = (call('HGET', META, 'audit') or ''):match('^(%a+) (%d+)$')
  if not hash then return false end
  local page = call('HSCAN', hash == 'messages' and MESSAGES or INDEX, cursor, 'COUNT', 20)
  for i = 1, #page[2], 2 do
    local field, value = page[2][i], page[2][i + 1]
    local key = field:match('^key:(.*)$')
    if key and not find(value) then release_key({key = key, id = value}) end
    if field:find('^%d') then audit_message(field, value) end
  end
  local following = page[1] ~= '0' and hash .. ' ' .. page[1] or hash == 'messages' and 'index 0'
  if following then call('HSET', META, 'audit', following) else call('HDEL', META, 'audit') end
  return following
end
