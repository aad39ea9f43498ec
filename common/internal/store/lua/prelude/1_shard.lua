-- The shard that a script runs on: its keys, its revision, its room and its hints.
--
-- Every script gets the shard's KEYS, and as ARGV[1] the revision of the settings that its caller
-- knows, or '' if it does not rely on them. No script has a shebang, since with one a Redis at
-- maxmemory would refuse even an ack. A script that fails keeps its earlier writes, so each one
-- writes a message's new copy before it removes the old.

-- The scripts that have only the first parts of the prelude get only the first row.
local STREAM, META, TIMERS, SWEEP, MESSAGES, EXPIRY, INDEX, CHECKPOINTS,
  DEAD, OUTBOX, SCHEDULES, TICKS = unpack(KEYS)

local FORMAT = 1
local GROUP = 'due'
local NEVER = '+inf'

local call = redis.call

local meta = call('HMGET', META, 'format', 'revision', 'wake', 'share', ARGV[2] or '', 'hinting')
if meta[1] and tonumber(meta[1]) > FORMAT then
  return redis.error_reply('DUEFORMAT ' .. meta[1])
end
local revision, next_visit = meta[2], meta[3]

-- The namespace, the queue and the shard's number.
local function names()
  return STREAM:match('^([^{]*):{([^:]*):(%d+)}')
end

-- The entries that consumers hold. A settled entry is deleted, so all after the last are ready.
local function pending()
  local summary = call('XPENDING', STREAM, GROUP)
  return summary[1], summary[3] or '0-0'
end

-- Hashes and sorted sets keep a placeholder member, '', so that their keys always exist: while a
-- cluster slot migrates, a script that meets an absent key is refused or cut short.
local function members(sorted_set)
  return call('ZCARD', sorted_set) - 1
end

-- How many more messages this shard takes, out of its share of the capacity.
local function vacancies()
  return meta[4] and meta[4] - call('XLEN', STREAM) - members(TIMERS) or math.huge
end

-- At maxmemory Redis refuses a script only if its first write allocates. Scripts that drain a
-- queue begin with this write, which does not.
local function allow_at_maxmemory()
  call('HDEL', META, '')
end

-- Hints only save time, and an ACL user may lack the channel, so a refusal is ignored.
local function hint(kind, details)
  local namespace, queue, shard = names()
  local channel = kind == 'wake' and ':hints:reaper' or ':hints:queue:' .. queue
  redis.pcall('PUBLISH', namespace .. channel, kind .. ' ' .. queue .. ' ' .. shard .. (details or ''))
end

-- What a script has to tell others is gathered here, and told once as it ends.
local counts, wake_at, nothing_ready = {}, nil, nil

local function count(name, n)
  counts[name] = (counts[name] or 0) + (n or 1)
end

-- Only some consumers wait for hints, and those only once they have found nothing ready.
local function prepare_to_append()
  if meta[6] and nothing_ready == nil then nothing_ready = call('XLEN', STREAM) <= pending() end
end

-- Runs the body of a script that is harmless to run twice.
local function transition(body)
  if not revision or (ARGV[1] ~= '' and ARGV[1] ~= revision) then
    return redis.error_reply('DUESTALE the shard is missing or its settings have changed')
  end
  local reply = body()
  for name, n in pairs(counts) do call('HINCRBY', META, name, string.format('%d', n)) end
  if nothing_ready then hint('ready') end
  if wake_at and (not next_visit or wake_at < tonumber(next_visit)) then
    call('HSET', META, 'wake', wake_at)
    hint('wake')
  end
  return reply
end

-- Runs the body of a script that must act once, however often a lost reply makes the client repeat
-- it. ARGV[2] is the META field of a caller, which makes one call at a time, and ARGV[3] numbers
-- the call. The body returns a string, which is kept to answer a repeat.
local function once(body)
  local caller, number, record = ARGV[2], ARGV[3], meta[5]
  if record then
    local last, reply = record:match('^%*?(%d+) ()')
    if last == number then return record:sub(reply) end
    if tonumber(last) > tonumber(number) then return redis.error_reply('DUELATE its caller gave up on this call') end
  end
  return transition(function()
    local reply = body()
    call('HSET', META, caller, number .. ' ' .. reply)
    if not record then call('ZADD', SWEEP, '0', caller) end
    return reply
  end)
end
