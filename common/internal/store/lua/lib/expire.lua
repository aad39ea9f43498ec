-- Buries the messages whose TTLs have run out.
--- include shard, clock, settings, budget, scores, load, find, move, bury

local MAX_EXPIRIES = 200

-- Buries the indexed messages that have expired while they waited. Returns when the next one does.
local function expire_indexed()
  for _, id in ipairs(scored_up_to(EXPIRY, now, MAX_EXPIRIES)) do
    local message = find(id)
    call('ZREM', EXPIRY, id)
    -- One that is running is watched again if it comes back. The queue's TTL may have changed.
    if message and message.home ~= DEAD and not holder(message) then
      local expires = expiry_of(message.env)
      if expires and expires <= now then bury(message, 'expired') else watch_expiry(message.env) end
    end
    if over_budget() then break end
  end
  return first_score(EXPIRY)
end

-- Plain messages are not watched one by one: under the queue's TTL they expire in the order of the
-- stream. One that arrives unseen cannot expire sooner than a TTL from now.
local function expire_plain()
  local _, position = pending()
  for _ = 1, MAX_EXPIRIES do
    local message = load_entry_after(position)
    if not message then return now + math.max(settings.ttl, 10) end
    local expires = expiry_of(message.env)
    if expires > now then return expires end
    position = message.entry
    bury(message, 'expired')
    if over_budget() then break end
  end
  return now
end
