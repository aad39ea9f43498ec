-- Takes tokens from a queue's rate limit, or gives back those that found no message. One shard keeps
-- them for the whole queue, as the time at which the next one comes.
--
-- ARGV:   revision, caller, number, how many to take, or if negative to give back.
-- Result: "<tokens taken> <microseconds until the next>".
--- include shard, maxmemory, once, clock, settings

-- Tokens keep for this long, so that a consumer which wakes a little late loses none.
local SLACK = 20000

return once(function()
  allow_at_maxmemory()
  local interval = settings.rate_per * 1000 / settings.rate_count
  local next_token = math.max(tonumber(call('HGET', META, 'next_token')) or 0, now_micros - SLACK)
  local taken = math.min(tonumber(ARGV[4]), math.max(math.floor((now_micros - next_token) / interval) + 1, 0))
  next_token = math.ceil(next_token + taken * interval)
  call('HSET', META, 'next_token', string.format('%.0f', next_token))
  return string.format('%.0f %.0f', taken, math.max(next_token - now_micros, 0))
end)
