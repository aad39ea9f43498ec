--- include transition

-- Has a reaper visit the shard by a time.
local function wake_reaper(at)
  if not wake_at or at < wake_at then wake_at = at end
end
