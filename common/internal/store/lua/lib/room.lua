--- include shard

-- How many more messages this shard takes, out of its share of the capacity.
local function vacancies()
  return share and share - call('XLEN', STREAM) - members(TIMERS) or math.huge
end
