-- The ids of messages that are not plain: SHARD-MILLISECONDS-0-NONCE.
--
-- Timers that are due in the same millisecond fire in the order of their ids. So the first nonce of a
-- millisecond is random, which keeps ids apart across queues and failovers, and the others count up from it.
--- include shard, clock

local id_prefix = shard_number() .. '-' .. now_text .. '-0-'
local is_counting = last_id and last_id:sub(1, #id_prefix) == id_prefix

-- Counts in the order in which a sorted set has digits and letters: 0 to 9, A to Z, a to z.
local function increment(text)
  local head, last = text:sub(1, -2), text:byte(-1)
  if last == 122 then return increment(head) .. '0' end
  return head .. string.char(last == 57 and 65 or last == 90 and 97 or last + 1)
end

-- Whoever calls this must store last_id, as transition does. The nonce itself is never used, since the
-- plain messages of the same batch have it, and the first of those may have the entry id MILLISECONDS-0.
local function new_id(nonce)
  last_id, is_counting = increment(is_counting and last_id or id_prefix .. nonce), true
  return last_id
end
