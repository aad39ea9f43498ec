-- Gives a consumer what it needs in order to start messages that have a key or a TTL.
--
-- ARGV:   '', '', then keys.
-- Result: {the time, how many of the keys it got to, their checkpoints in order or else none}.
--- include shard, transition, clock, budget

-- A checkpoint has 256 KiB at most.
local PAGE = 16

return transition(function()
  if call('HLEN', CHECKPOINTS) <= 1 then return {now, #ARGV - 2, {}} end
  local checkpoints = {}
  for first = 3, #ARGV, PAGE do
    for _, checkpoint in ipairs(call('HMGET', CHECKPOINTS, unpack(ARGV, first, math.min(first + PAGE - 1, #ARGV)))) do
      checkpoints[#checkpoints + 1] = checkpoint or ''
      count_read(checkpoint or '')
    end
    if over_budget() then break end
  end
  return {now, #checkpoints, checkpoints}
end)
