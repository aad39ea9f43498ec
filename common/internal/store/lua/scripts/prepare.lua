-- Gives a consumer what it needs in order to start messages that have a key or a TTL.
--
-- ARGV:   '', '', then keys.
-- Result: {the time, then the checkpoint of each key}.
--- include shard, transition, clock

return transition(function()
  local reply = #ARGV > 2 and call('HMGET', CHECKPOINTS, unpack(ARGV, 3)) or {}
  table.insert(reply, 1, string.format('%d', now))
  return reply
end)
