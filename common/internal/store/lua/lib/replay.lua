-- Lets a script act once, however often a lost reply makes the client repeat it. ARGV[2] is the META field
-- of a caller, which makes one call at a time, and ARGV[3] numbers the call.
--- include shard

-- What to answer in place of acting, if anything.
local function early_reply()
  if last_call then
    local last_number, reply_at = last_call:match('^%*?(%d+) ()')
    if last_number == ARGV[3] then return last_call:sub(reply_at) end
    if tonumber(last_number) > tonumber(ARGV[3]) then return redis.error_reply('DUELATE its caller gave up on this call') end
  end
  if is_stale then return redis.error_reply(STALE) end
end

-- Keeps a string to answer a repeat with, and returns it. Any more fields of META are written with it.
local function remember(reply, ...)
  call('HSET', META, ARGV[2], ARGV[3] .. ' ' .. reply, ...)
  if not last_call then call('ZADD', SWEEP, '0', ARGV[2]) end
  return reply
end
