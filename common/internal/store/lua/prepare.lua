-- Gives a consumer what it needs in order to start messages that have a key or a TTL.
--
-- ARGV:   '', '', then keys.
-- Result: {the time, then the checkpoint of each key}.

return transition(function()
  local clock = call('TIME')
  local reply = #ARGV > 2 and call('HMGET', CHECKPOINTS, unpack(ARGV, 3)) or {}
  table.insert(reply, 1, string.format('%s%03d', clock[1], math.floor(clock[2] / 1000)))
  return reply
end)
