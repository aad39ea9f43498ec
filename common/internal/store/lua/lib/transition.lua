-- The frame of a script: the check of its revision before, and its totals, notes and hints after.
--- include shard

-- The namespace, the queue and the shard's number.
local function names()
  return STREAM:match('^([^{]*):{([^:]*):(%d+)}')
end

-- Hints only save time, and an ACL user may lack the channel, so a refusal is ignored.
local function hint(kind, details)
  local namespace, queue, shard = names()
  local channel = kind == 'wake' and ':hints:reaper' or ':hints:queue:' .. queue
  redis.pcall('PUBLISH', namespace .. channel, kind .. ' ' .. queue .. ' ' .. shard .. (details or ''))
end

-- What a script has to tell others is gathered here, and told once as it ends. Notes are fields of META,
-- each with its text or a function that gives that.
local counts, notes, made_ready, wake_at = {}, {}, 0, nil

local function count(total, n)
  counts[total] = (counts[total] or 0) + (n or 1)
end

local function write_meta()
  for total, n in pairs(counts) do call('HINCRBY', META, total, string.format('%d', n)) end
  local fields = {}
  for field, note in pairs(notes) do
    fields[#fields + 1] = field
    fields[#fields + 1] = type(note) == 'function' and note() or note
  end
  if #fields > 0 then call('HSET', META, unpack(fields)) end
end

-- Only some consumers wait for hints, and those only once they have found nothing ready. This is asked
-- at the end, when every entry that the script has acked is deleted too. The group may be gone.
local function had_nothing_ready()
  return call('XLEN', STREAM) - (redis.pcall('XPENDING', STREAM, GROUP)[1] or 0) <= made_ready
end

-- Runs the body of a script that is harmless to run twice.
local function transition(body)
  if not revision or (ARGV[1] ~= '' and ARGV[1] ~= revision) then
    return redis.error_reply('DUESTALE the shard is missing or its settings have changed')
  end
  local reply = body()
  local sooner = wake_at and (not next_visit or wake_at < tonumber(next_visit))
  if sooner then notes.wake = string.format('%d', wake_at) end
  write_meta()
  if sooner then hint('wake') end
  if hinting and made_ready > 0 and had_nothing_ready() then hint('ready') end
  return reply
end
