--- include shard, clock

local STANDBY = 20

-- Reapers that all came for every timer would only add to the load. So while one is promoting, the
-- others stand by. Returns how long this one does.
local function standby(reaper, promoted)
  if promoted > 0 then
    call('HSET', META, 'promoter', string.format('%d %s', now, reaper))
    return 0
  end
  local at, promoter = (call('HGET', META, 'promoter') or ''):match('^(%d+) (.*)$')
  return at and promoter ~= reaper and math.abs(now - at) < STANDBY and STANDBY or 0
end
