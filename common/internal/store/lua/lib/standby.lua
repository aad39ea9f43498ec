--- include shard, clock

local STANDBY = 20

-- Reapers that all came for every timer would only add to the load. So while one is promoting, the
-- others stand by. Takes the note of who promoted last, and returns how long this reaper stands by.
local function standby(reaper, last, promoted)
  if promoted > 0 then
    call('HSET', META, 'promoter', now_text .. ' ' .. reaper)
    return 0
  end
  local at, promoter = (last or ''):match('^(%d+) (.*)$')
  return at and promoter ~= reaper and math.abs(now - at) < STANDBY and STANDBY or 0
end
