-- The rules for a new message: its key, and the room for it.

-- The id and due time of the message whose success still holds a key.
local function recently_done(key)
  local record = call('HGET', INDEX, 'done:' .. key)
  if not record then return nil end
  local ends, id, due = record:match('^(%d+) (%S+) (%d+)$')
  if tonumber(ends) > now then return id, tonumber(due) end
end

local id_prefix = string.format('%s-%d-0-', shard, now)

-- Stores a new message. Options are {delay, replace}, and the envelope has a nonce and perhaps a
-- due time. Returns the outcome, and the id and due time of the message that now answers for it.
local function admit(env, body, options, has_room)
  local current, successor
  if env.key then current, successor = find_by_key(env.key) end
  if env.key and not options.replace then
    local latest = successor or current
    if latest then return 'duplicate', latest.env.id, latest.env.due end
    local id, due = recently_done(env.key)
    if id then return 'duplicate', id, due end
  end

  local running = current and holder(current)
  local displaced = current
  if running then displaced = successor end
  if not (displaced or has_room) then return 'full' end

  env.id, env.nonce = id_prefix .. env.nonce, nil
  env.due = env.due or after(options.delay or 0)
  local message = {env = env, body = body}
  if running then
    park(message)
    call('HSET', INDEX, 'next:' .. env.key, env.id)
  else
    place(message)
    if env.key then take_key(env) end
  end
  if displaced then discard(displaced, 'replaced') end
  count('sent')
  return current and 'replaced' or 'created', env.id, env.due, not displaced
end
