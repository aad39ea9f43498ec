-- Redis's clock, by which everything is due.
--- include shard

local seconds, micros = unpack(call('TIME'))
local now_micros = seconds * 1000000 + micros
local now = math.floor(now_micros / 1000)
-- Redis turns a number into an argument with %.17g, which takes as long as a command.
local now_text = string.format('%d', now)

-- now is rounded down, so a delay counts from the next millisecond in order never to end early.
local function after(delay)
  return delay > 0 and now + 1 + delay or now
end
