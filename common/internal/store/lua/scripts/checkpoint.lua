-- Reads a key's checkpoint, and perhaps clears it.
--
-- ARGV:   revision, caller, number, key, 'get' or 'clear'.
-- Result: the checkpoint that it had, or ''.
--- include shard, maxmemory, transition, once

local function get()
  return call('HGET', CHECKPOINTS, ARGV[4]) or ''
end

if ARGV[5] == 'get' then return transition(get) end

return once(function()
  allow_at_maxmemory()
  local checkpoint = get()
  call('HDEL', CHECKPOINTS, ARGV[4])
  return checkpoint
end)
