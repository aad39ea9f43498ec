-- Takes back the messages of consumers that have fallen silent.
--- include shard, transition, clock, settings, budget, load, retry, trimmed, consumers

-- The first lost lease is likely no fault of the message. Later ones back off, which parts a
-- message that crashes its consumer from its neighbours.
local function recover(message)
  local env = message.env
  env.lost = (env.lost or 0) + 1
  local retried = fail(message, 'lease lost: its consumer died, stalled or overran the timeout', env.lost == 1 and 0 or nil)
  if retried then run_again({message}) end
  count('reclaimed')
end

-- How long an entry must have been idle in order to be taken back, or nil if none may be.
--
-- Idle times run on while Redis is frozen or down, when no consumer can renew a lease. So after a gap
-- between visits, they all get one lease to do so.
local function idle_limit(gap)
  local reclaim_after = tonumber(call('HGET', META, 'reclaim_after')) or 0
  if gap > settings.lease / 2 then
    reclaim_after = math.max(reclaim_after, now + settings.lease)
    call('HSET', META, 'reclaim_after', reclaim_after)
  end
  return now >= reclaim_after and settings.lease or nil
end

-- Takes the time since the last visit. Returns true if there may be more to take back.
local function reclaim(gap)
  local limit = idle_limit(gap)
  if not limit or pending() == 0 then return false end
  local cursor, steps, bytes = call('HGET', META, 'reclaim_from') or '0-0', 0, 0
  repeat
    -- Small pages, since XAUTOCLAIM bounds their count but not their bytes.
    local page = call('XAUTOCLAIM', STREAM, GROUP, RECLAIMER, limit, cursor, 'COUNT', 8)
    for _, found in ipairs(page[2]) do
      local message = from_entry(found)
      recover(message)
      bytes = bytes + #message.body
    end
    if page[3] and #page[3] > 0 then note_trimmed(#page[3]) end
    cursor, steps = page[1], steps + 1
  until cursor == '0-0' or steps == 25 or bytes >= MAX_BYTES
  call('HSET', META, 'reclaim_from', cursor)
  return cursor ~= '0-0'
end

-- A live consumer that is removed comes back when it is next heard from.
local function remove_idle_consumers()
  for _, consumer in ipairs(consumers()) do
    if consumer.pending == 0 and (consumer.name == RECLAIMER or consumer.idle > 3 * presence()) then
      call('XGROUP', 'DELCONSUMER', STREAM, GROUP, consumer.name)
    end
  end
end
