-- Renewing a lease resets the entry's idle time, so the first renewal notes when it was read.
--- include shard, clock, settings

-- The note is swept once the renewals stop.
local function note_start(entry, idle)
  local field = 'started:' .. entry
  call('HSETNX', META, field, string.format('%d', now - idle))
  call('ZADD', SWEEP, string.format('%d', now + math.min(settings.lease, 60000)), field)
end

local function started_at(entry, idle)
  return tonumber((call('HGET', META, 'started:' .. entry))) or now - idle
end
