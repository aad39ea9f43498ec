-- Has the shard hint, from now on, when it has something ready again.
--
-- ARGV:   ''.
--- include shard, maxmemory, transition

return transition(function()
  allow_at_maxmemory()
  return call('HSET', META, 'hinting', '1')
end)
