-- Reads of sorted sets that are scored by time.
--- include shard, budget

local function first_score(sorted_set)
  return tonumber(call('ZRANGEBYSCORE', sorted_set, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2])
end

local function scored_up_to(sorted_set, score, limit)
  return call('ZRANGEBYSCORE', sorted_set, '-inf', score, 'LIMIT', '0', string.format('%d', limit or MAX_COUNT))
end
