-- Says whether a consumer holds an entry. With WAIT after it, that shows that the replicas have the
-- read and all before it, even if a failover came between the two.
--
-- ARGV:   '', consumer, entry id.
--- include shard, transition

return transition(function()
  return #call('XPENDING', STREAM, GROUP, ARGV[3], ARGV[3], 1, ARGV[2])
end)
