-- The arrows of the state diagram.

-- now is rounded down, so a delay counts from the next millisecond in order never to end early.
local function after(delay)
  return delay > 0 and now + 1 + delay or now
end

local function wake_reaper(at)
  if not wake_at or at < wake_at then wake_at = at end
end

local function append(envelope, body)
  prepare_to_append()
  return call('XADD', STREAM, '*', '_due', envelope, 'body', body)
end

-- Removes a message from its home, unless that is a sorted set in which it has just been moved.
local function vacate(message, new_home)
  if message.entry then
    call('XACK', STREAM, GROUP, message.entry)
    count('vacated', call('XDEL', STREAM, message.entry))
  elseif message.home and message.home ~= new_home then
    call('ZREM', message.home, message.env.id)
  end
end

-- When a message expires, if it does. Its TTL runs from when it was first due.
local function expiry_of(env)
  local ttl = math.min(env.ttl or math.huge, settings.ttl or math.huge)
  return ttl < math.huge and (env.since or env.due) + ttl
end

local function watch_expiry(env)
  local expires = expiry_of(env)
  if not expires then return end
  call('ZADD', EXPIRY, expires, env.id)
  wake_reaper(expires)
end

local function move(message, home, score)
  local id, envelope, entry = message.env.id, cjson.encode(message.env), nil
  if home == STREAM then entry = append(envelope, message.body) else call('ZADD', home, score, id) end
  call('HSET', MESSAGES, id, entry or envelope .. '\n' .. message.body)
  if home == STREAM or home == TIMERS then watch_expiry(message.env) else call('ZREM', EXPIRY, id) end
  vacate(message, home)
  message.home, message.entry = home, entry
end

-- Makes a message ready or scheduled, as its due time says.
local function place(message)
  local due = message.env.due
  if due <= now then return move(message, STREAM) end
  move(message, TIMERS, due)
  wake_reaper(due)
end

-- Keeps a successor among the timers, where it counts as scheduled but cannot fire.
local function park(message)
  move(message, TIMERS, NEVER)
end

local function take_key(env)
  call('HSET', INDEX, 'key:' .. env.key, env.id)
  call('HDEL', INDEX, 'next:' .. env.key, 'done:' .. env.key)
end

-- Hands the key of a message that has ended to its successor, or frees it and returns true.
local function release_key(env)
  if not env.key then return end
  local ids = call('HMGET', INDEX, 'key:' .. env.key, 'next:' .. env.key)
  if ids[2] == env.id then
    call('HDEL', INDEX, 'next:' .. env.key)
  elseif ids[1] == env.id then
    local successor = ids[2] and successor_of(env)
    if not successor then return call('HDEL', INDEX, 'key:' .. env.key) == 1 end
    place(successor)
    take_key(successor.env)
  end
end

-- Ends a message for good, and counts how.
local function discard(message, ending)
  vacate(message)
  call('HDEL', MESSAGES, message.env.id)
  call('ZREM', EXPIRY, message.env.id)
  release_key(message.env)
  count(ending)
end

-- Cancels a live message and its successor. A running one loses its entry at once, so that neither
-- its consumer nor the reaper can settle, retry or follow it.
local function cancel(message)
  local consumer, successor = holder(message), successor_of(message.env)
  if successor then discard(successor, 'cancelled') end
  discard(message, 'cancelled')
  if consumer then hint('cancel', ' ' .. message.entry .. ' ' .. consumer) end
end

-- Leaves a message, whose envelope says where it goes, for the reaper to forward. The outbox is
-- scored in microseconds that never repeat, so it keeps the order of its messages.
local function post(message)
  local score = string.format('%.0f', math.max(now_micros, (call('HGET', META, 'posted') or 0) + 1))
  move(message, OUTBOX, score)
  call('HSET', META, 'posted', score)
  wake_reaper(now)
end

-- These end a cycle of routes. A topic can multiply a letter at each turn, so copies count too.
local MAX_DEATHS, MAX_COPIES = 100, 256

local function bury(message, reason)
  local env = message.env
  env.reason, env.died, env.to = reason, now, nil
  if not (settings.dead_letter_to or settings.dead_letter_topic) then
    move(message, DEAD, now)
  elseif (env.deaths or 0) >= MAX_DEATHS or (env.copies or 1) > MAX_COPIES then
    env.reason, env.error = 'cycle', reason .. ', and not routed again: the dead-letter routes go round in a cycle'
    move(message, DEAD, now)
  else
    env.to = {queue = settings.dead_letter_to, topic = settings.dead_letter_topic, letter = true}
    post(message)
  end
  release_key(env)
  count('died')
end

-- Runs a message again after a delay, or at its old due time given none, unless it was replaced.
local function run_again(message, delay)
  if successor_of(message.env) then return discard(message, 'replaced') end
  local env = message.env
  if delay then env.since, env.due = env.since or env.due, after(delay) end
  place(message)
end

-- The delay doubles with each attempt, give or take a fifth. The id is the source of the jitter,
-- so that messages which failed together come back apart.
local function backoff(env)
  local low, high = env.backoff_min or settings.backoff_min, env.backoff_max or settings.backoff_max
  if low > high then
    if env.backoff_min then high = low else low = high end
  end
  local delay = math.min(high, low * 2 ^ math.min(env.spent - 1, 50))
  low, high = math.max(low, 0.8 * delay), math.min(high, 1.2 * delay)
  local jitter = tonumber(redis.sha1hex(env.id .. env.spent):sub(1, 6), 16) / 2 ^ 24
  return math.floor(low + (high - low) * jitter)
end

local function spend_attempt(env, cause)
  env.spent, env.error = (env.spent or 0) + 1, cause
  count('failed')
end

-- Retries a message after the delay or else its backoff, or buries it if it has no attempt left.
local function fail(message, cause, delay)
  local env = message.env
  spend_attempt(env, cause)
  if env.spent >= (env.max_attempts or settings.max_attempts) then return bury(message, 'out_of_attempts') end
  run_again(message, delay or backoff(env))
end

-- Has the reaper look over every indexed message, a few at each visit.
local function start_audit()
  call('HSET', META, 'audit', 'messages 0', 'behind', 1)
end

-- Counts running entries that another client deleted, which may have left ids and keys behind.
local function note_deleted(n)
  count('trimmed', n)
  start_audit()
end
