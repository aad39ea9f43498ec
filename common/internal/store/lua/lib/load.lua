-- Reads stored messages. A message is {env, body, home, entry}: its envelope, its opaque body, the key
-- that holds it (nil for a new one) and, in the stream, its entry id.
--- include shard, clock, ids

local PLAIN_FIELDS = {
  nonce = 'string', kind = 'string', topic = 'string', headers = 'table',
  max_attempts = 'number', backoff_min = 'number', backoff_max = 'number',
}

-- Any client can write to the stream, or copy an entry. So an envelope found there is trusted only
-- if MESSAGES knows its entry, or else if it has no more than that of a plain message.
local function checked_envelope(text, entry)
  local ok, env = pcall(cjson.decode, text)
  if not ok or type(env) ~= 'table' then return nil end
  if type(env.id) == 'string' then return call('HGET', MESSAGES, env.id) == entry and env end
  for name, value in pairs(env) do
    if type(value) ~= PLAIN_FIELDS[name] or type(value) == 'number' and not (value >= 1 and value < 1e14) then return nil end
  end
  return env.nonce and env.nonce:find('^%w+$') and pcall(cjson.encode, env) and env
end

-- Another client's entry keeps all its fields, each as <length>:<bytes>, for Go to interpret.
local function pack_fields(fields)
  local parts = {}
  for i, field in ipairs(fields) do parts[i] = #field .. ':' .. field end
  return table.concat(parts)
end

local function from_entry(found)
  local entry, fields = found[1], found[2]
  local env = #fields == 4 and fields[1] == '_due' and fields[3] == 'body' and checked_envelope(fields[2], entry)
  local body = fields[4]
  if not env then
    env, body = {nonce = redis.sha1hex(STREAM):sub(1, 8), foreign = true}, pack_fields(fields)
  end
  if not env.id then
    env.id, env.nonce = shard_number .. '-' .. entry .. '-' .. env.nonce, nil
    env.due = math.min(tonumber(entry:match('^%d+')), now)
  end
  return {env = env, body = body, home = STREAM, entry = entry}
end

local function load_entry(entry)
  local found = call('XRANGE', STREAM, entry, entry)[1]
  return found and from_entry(found)
end

-- The first message that follows an entry id in the stream.
local function load_entry_after(entry)
  local found = call('XRANGE', STREAM, '(' .. entry, '+', 'COUNT', '1')[1]
  return found and from_entry(found)
end

local function is_record(value)
  return value:sub(1, 1) == '{'
end

local function from_record(record, home)
  local newline = record:find('\n', 1, true)
  return {env = cjson.decode(record:sub(1, newline - 1)), body = record:sub(newline + 1), home = home}
end

local function load_record(id, home)
  local record = id ~= '' and call('HGET', MESSAGES, id)
  return record and from_record(record, home)
end
