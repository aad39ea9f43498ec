--- include shard, transition

-- Has the reaper look over every indexed message, a few at each visit.
local function start_audit()
  call('HSET', META, 'audit', 'messages 0', 'behind', 1)
end

-- Counts running entries that another client deleted, which may have left ids and keys behind.
local function note_trimmed(n)
  count('trimmed', n)
  start_audit()
end
