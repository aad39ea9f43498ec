-- What becomes of a message whose attempt did not end it.
--- include transition, clock, settings, find, discard, bury

-- Gives a message a new due time, while its TTL runs on from the first.
local function postpone(env, delay)
  env.since, env.due = env.since or env.due, after(delay)
end

-- Ends a running message if it was replaced meanwhile. Otherwise it returns true, and the caller must
-- place the message.
local function may_run_again(message)
  if not successor_of(message.env) then return true end
  discard(message, 'replaced')
  return false
end

-- The delay doubles with each attempt, give or take a fifth. The id is the source of the jitter,
-- so that messages which failed together come back apart.
local function backoff(env)
  local low, high = env.backoff_min or settings.backoff_min, env.backoff_max or settings.backoff_max
  if low >= high then return env.backoff_min and low or high end
  local delay = math.min(high, low * 2 ^ math.min(env.spent - 1, 50))
  low, high = math.max(low, 0.8 * delay), math.min(high, 1.2 * delay)
  local jitter = tonumber(redis.sha1hex(env.id .. env.spent):sub(1, 6), 16) / 2 ^ 24
  return math.floor(low + (high - low) * jitter)
end

local function spend_attempt(env, cause)
  env.spent, env.error = (env.spent or 0) + 1, cause
  count('failed')
end

-- Spends an attempt, and buries the message if that was its last. Otherwise it postpones the message
-- by the delay or else its backoff, and goes on as may_run_again.
local function fail(message, cause, delay)
  local env = message.env
  spend_attempt(env, cause)
  if env.spent >= (env.max_attempts or settings.max_attempts) then
    bury(message, 'out_of_attempts')
    return false
  end
  postpone(env, delay or backoff(env))
  return may_run_again(message)
end
