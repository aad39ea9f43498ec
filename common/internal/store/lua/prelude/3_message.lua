-- How messages are stored and found.
--
-- Here a message is {env, body, home, entry}: its envelope, its opaque body, the key that holds it
-- (nil for a new one) and, in the stream, its entry id. In the stream it is the fields _due and
-- body, and MESSAGES has its entry id. Anywhere else its id is a member of the sorted set that is
-- its home, and MESSAGES has its record: the envelope, a newline, the body.

local _, _, shard = names()

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local now_micros = clock[1] * 1000000 + clock[2]

local stored_settings = call('HGET', META, 'settings')
local settings = stored_settings and cjson.decode(stored_settings)

-- The work of one call is bounded, since Redis serves nobody else meanwhile.
local MAX_COUNT = 500
local MAX_BYTES = 4 * 1024 * 1024

local function first_score(sorted_set)
  return tonumber(call('ZRANGEBYSCORE', sorted_set, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2])
end

local function scored_up_to(sorted_set, score, limit)
  return call('ZRANGEBYSCORE', sorted_set, '-inf', score, 'LIMIT', '0', limit or MAX_COUNT)
end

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
    env.id, env.nonce = shard .. '-' .. entry .. '-' .. env.nonce, nil
    env.due = math.min(tonumber(entry:match('^%d+')), now)
  end
  return {env = env, body = body, home = STREAM, entry = entry}
end

local function load_entry(entry)
  local found = call('XRANGE', STREAM, entry, entry)[1]
  return found and from_entry(found)
end

local function from_record(record, home)
  local newline = record:find('\n', 1, true)
  return {env = cjson.decode(record:sub(1, newline - 1)), body = record:sub(newline + 1), home = home}
end

local function load_record(id, home)
  local record = id ~= '' and call('HGET', MESSAGES, id)
  return record and from_record(record, home)
end

local function is_record(value)
  return value:sub(1, 1) == '{'
end

-- A plain message is not in MESSAGES: its id contains its entry id.
local function find(id)
  local value = call('HGET', MESSAGES, id) or id:match('^%d+%-(%d+%-%d+)%-%w+$')
  if not value then return nil end
  if is_record(value) then
    -- One that is in the outbox has left this queue.
    local home = call('ZSCORE', TIMERS, id) and TIMERS or call('ZSCORE', DEAD, id) and DEAD
    return home and from_record(value, home) or nil
  end
  local message = load_entry(value)
  if message and message.env.id == id then return message end
end

-- The consumer that holds a message, if it is running, and how long ago it read or renewed it.
local function holder(message)
  local held = message.entry and call('XPENDING', STREAM, GROUP, message.entry, message.entry, 1)[1]
  if held then return held[2], held[3] end
end

-- Renewing a lease resets the entry's idle time, so the first renewal notes when it was read.
local function started_at(entry, idle)
  return tonumber((call('HGET', META, 'started:' .. entry))) or now - idle
end

-- A message's state and, if it is running, what holder says of it.
local function state_of(message)
  if message.home == DEAD then return 'dead' end
  if message.home ~= STREAM then return 'scheduled' end
  local consumer, idle = holder(message)
  return consumer and 'running' or 'ready', consumer, idle
end

-- The message that will take over the key when this one's attempt ends.
local function successor_of(env)
  local id = env.key and call('HGET', INDEX, 'next:' .. env.key)
  if id and id ~= env.id then return load_record(id, TIMERS) end
end

-- The live message with a key, and its successor. If another client deleted the message's entry,
-- the successor has the key, or nobody.
local function find_by_key(key)
  local id = call('HGET', INDEX, 'key:' .. key)
  if not id then return nil end
  local message, successor = find(id), successor_of({key = key})
  if message then return message, successor end
  return successor
end

local function find_by_reference(key, id)
  if key ~= '' then return (find_by_key(key)) end
  return find(id)
end

-- A message as Go reads it: state, envelope, body, holder, successor's id and the attempt's start.
local function describe(message)
  local state, consumer, idle = state_of(message)
  local successor = message.entry and successor_of(message.env)
  local started = consumer and string.format('%d', started_at(message.entry, idle))
  return {state, cjson.encode(message.env), message.body, consumer or '', successor and successor.env.id or '', started or ''}
end
