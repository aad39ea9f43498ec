-- The frame of a script: the check of its revision before, and its totals and hints after.
--- include shard

-- Hints only save time, and an ACL user may lack the channel, so a refusal is ignored.
local function hint(kind, details)
  local namespace, queue, shard = STREAM:match('^([^{]*):{([^:]*):(%d+)}')
  local channel = kind == 'wake' and ':hints:reaper' or ':hints:queue:' .. queue
  redis.pcall('PUBLISH', namespace .. channel, kind .. ' ' .. queue .. ' ' .. shard .. (details or ''))
end

-- What a script has to tell others is gathered here, and told once as it ends.
local counts, wake_at, nothing_ready = {}, nil, nil

local function count(total, n)
  counts[total] = (counts[total] or 0) + (n or 1)
end

-- Runs the body of a script that is harmless to run twice.
local function transition(body)
  if not revision or (ARGV[1] ~= '' and ARGV[1] ~= revision) then
    return redis.error_reply('DUESTALE the shard is missing or its settings have changed')
  end
  local reply = body()
  for total, n in pairs(counts) do call('HINCRBY', META, total, string.format('%d', n)) end
  if nothing_ready then hint('ready') end
  if wake_at and (not next_visit or wake_at < tonumber(next_visit)) then
    call('HSET', META, 'wake', string.format('%d', wake_at))
    hint('wake')
  end
  return reply
end
