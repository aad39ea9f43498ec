-- The ids of messages that are not plain: SHARD-MILLISECONDS-0-NONCE.
--
-- Timers that are due in the same millisecond fire in the order of their ids. So the first nonce of a
-- millisecond is random, which keeps ids apart across queues and failovers, and the others count up from it.
--- include shard, transition, clock

-- In the order in which a sorted set has them.
local DIGITS = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz'
local NONCE_RANGE = 62 ^ 8 - 1e9

local serial, id_head

local function digit(n)
  return DIGITS:byte(n % 62 + 1)
end

-- The seed is any text that differs from call to call.
local function new_id(seed)
  if not serial then
    local at, last = (last_id or ''):match('^(%d+) (%d+)$')
    serial = tonumber(at) == now and tonumber(last) or tonumber(redis.sha1hex(STREAM .. seed):sub(1, 13), 16) % NONCE_RANGE
    notes.last_id = function() return string.format('%d %d', now, serial) end
  end
  serial = serial + 1
  if not id_head or serial % 62 == 0 then
    local digits, rest = {}, serial
    for i = 7, 1, -1 do
      rest = math.floor(rest / 62)
      digits[i] = digit(rest)
    end
    id_head = string.format('%s-%d-0-%s', shard_number(), now, string.char(unpack(digits)))
  end
  return id_head .. string.char(digit(serial))
end

-- Gives a new message its id, in place of the nonce that its envelope has.
local function assign_id(env)
  env.id, env.nonce = new_id(env.nonce), nil
end
