-- Applies a shorter TTL to the messages already here, and clears what is left of entries that
-- another client deleted: their ids, and then their keys.
--- include shard, pages, finish, load, find, move, keys

local function audit_message(id, value)
  local message = locate(id, value)
  if not message and not is_record(value) then finish(nil, 1, {id}, {}) end
  if message and message.home ~= DEAD then watch_expiry(message.env) end
end

local function audit_key(field, id)
  local key = field:match('^key:(.*)$')
  if key and not find(id) then release_key({key = key, id = id}) end
end

-- Takes one step of an audit that has been started. Returns true if there are more.
local function audit()
  local hash, cursor = (call('HGET', META, 'audit') or ''):match('^(%a+) (.+)$')
  if not hash then return false end
  local of_messages = hash == 'messages'
  cursor = scan('HSCAN', of_messages and MESSAGES or INDEX, cursor, 32, of_messages and audit_message or audit_key)
  local following = cursor and hash .. ' ' .. cursor or of_messages and 'index 0'
  if following then call('HSET', META, 'audit', following) else call('HDEL', META, 'audit') end
  return following ~= false
end
