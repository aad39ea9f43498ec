--- include shard, transition

-- Runs the body of a script that must act once, however often a lost reply makes the client repeat
-- it. ARGV[2] is the META field of a caller, which makes one call at a time, and ARGV[3] numbers
-- the call. The body returns a string, which is kept to answer a repeat.
local function once(body)
  local caller, number = ARGV[2], ARGV[3]
  if last_call then
    local last_number, reply_at = last_call:match('^%*?(%d+) ()')
    if last_number == number then return last_call:sub(reply_at) end
    if tonumber(last_number) > tonumber(number) then return redis.error_reply('DUELATE its caller gave up on this call') end
  end
  return transition(function()
    local reply = body()
    notes[caller] = number .. ' ' .. reply
    if not last_call then call('ZADD', SWEEP, '0', caller) end
    return reply
  end)
end
