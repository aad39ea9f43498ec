-- Writes something for WAIT to wait for. It speaks only for its own connection's writes, and the
-- script before it may have written nothing, as when it repeats an earlier answer. No prelude.
--
-- KEYS:   the shard's meta hash.

if redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
redis.call('HDEL', KEYS[1], '') -- as in the prelude's allow_at_maxmemory
return redis.call('HINCRBY', KEYS[1], 'waits', 1)
