-- Removes a consumer from the group, unless it holds entries: those would be stranded for good.
--
-- ARGV:   '', consumer.
-- Result: 1 if it is gone, else 0.
--- include shard, transition

return transition(function()
  if call('XPENDING', STREAM, GROUP, '-', '+', 1, ARGV[2])[1] then return 0 end
  call('XGROUP', 'DELCONSUMER', STREAM, GROUP, ARGV[2])
  return 1
end)
