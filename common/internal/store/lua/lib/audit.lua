-- Applies a shorter TTL to the messages already here, and clears what is left of entries that
-- another client deleted: their ids, and then their keys.
--- include shard, load, find, move, keys

local function audit_message(id, value)
  local message = find(id)
  if not message and not is_record(value) then call('HDEL', MESSAGES, id) end
  if message and message.home ~= DEAD then watch_expiry(message.env) end
end

-- Takes one step of an audit that has been started. Returns true if there are more.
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
  return following ~= false
end
