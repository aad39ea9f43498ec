-- Lists a queue in its namespace, with its topic bindings. It has no prelude, as it is on no shard.
--
-- KEYS:   the hash of queues.
-- ARGV:   queue, the revision of its settings, its patterns with spaces between them.

local listed = redis.call('HGET', KEYS[1], ARGV[1])
if not listed or tonumber(listed:match('^%d+')) < tonumber(ARGV[2]) then
  -- As in the prelude's allow_at_maxmemory: settings that could change must be listed too.
  if listed then redis.call('HDEL', KEYS[1], '') end
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. ARGV[3])
end
return 1
