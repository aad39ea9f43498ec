-- Schedules. One lives in the shard of its name, which is the key of its messages, so that a tick
-- sends and advances in one step. Its record has three lines: its timing, an envelope and a body.
--- include shard, clock, budget, admit

local function load_schedule(name)
  local record = call('HGET', SCHEDULES, name)
  count_read(record)
  local timing, envelope, body_at = record:match('^([^\n]*)\n([^\n]*)\n()')
  return cjson.decode(timing), envelope, record:sub(body_at)
end

-- Sends the message of a tick, unless that of an earlier one is still live. Returns true if it did.
local function tick(name, due, next_due, envelope, body)
  local env = cjson.decode(envelope)
  env.nonce, env.due, env.since = redis.sha1hex(string.format('%s %s %.0f', STREAM, name, now_micros)):sub(1, 12), due, now
  local admitted = admit(env, body, {}, true)
  call('ZADD', TICKS, next_due, name)
  return admitted.grew
end
