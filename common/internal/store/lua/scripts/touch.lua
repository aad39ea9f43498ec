-- Writes something for WAIT to wait for. It speaks only for its own connection's writes, and the
-- script before it may have written nothing, as when it repeats an earlier answer.
--- include maxmemory

if redis.call('EXISTS', META) == 0 then return 0 end
allow_at_maxmemory()
return redis.call('HINCRBY', META, 'waits', 1)
