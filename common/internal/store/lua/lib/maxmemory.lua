-- At maxmemory Redis refuses a script only if its first write allocates. Scripts that drain a queue
-- begin with this write, which does not. Their first key is always a hash.
local function allow_at_maxmemory()
  redis.call('HDEL', KEYS[1], '')
end
