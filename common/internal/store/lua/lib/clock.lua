-- Redis's clock, by which everything is due.
--- include shard

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local now_micros = clock[1] * 1000000 + clock[2]

-- now is rounded down, so a delay counts from the next millisecond in order never to end early.
local function after(delay)
  return delay > 0 and now + 1 + delay or now
end
