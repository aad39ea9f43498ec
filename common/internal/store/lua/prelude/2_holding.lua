-- What consumers hold.

-- Those entries, out of list[first..last] in ascending order, that a consumer holds, each with its
-- idle time. XACK and XCLAIM do not check this themselves.
local function held_by(consumer, list, first, last)
  local limit = 2 * (last - first + 1)
  local range = call('XPENDING', STREAM, GROUP, list[first], list[last], limit, consumer)
  local held = {}
  for i = 1, #range do held[range[i][1]] = range[i][3] end
  if #range == limit then
    for i = first, last do
      local entry = list[i]
      held[entry] = held[entry] or (call('XPENDING', STREAM, GROUP, entry, entry, 1, consumer)[1] or {})[3]
    end
  end
  return held
end

-- Deletes what is left of messages that were handled and acked: their entries and, given their ids
-- in the same order, their places in MESSAGES. An id that has another entry is not theirs to delete.
-- Some of the first entries may be gone already. Given the field of INDEX that names each message, or
-- false, it frees their keys too.
local function forget(entries, ids, gone, key_fields)
  if #entries == 0 then return end
  call('XDEL', STREAM, unpack(entries, gone + 1))
  count('handled', #entries)
  if #ids == 0 then return end

  local own, n, freed = {}, 0, {}
  for i, entry in ipairs(call('HMGET', MESSAGES, unpack(ids))) do
    if entry == entries[i] then
      n, own[n + 1] = n + 1, ids[i]
      if key_fields and key_fields[i] then freed[#freed + 1] = key_fields[i] end
    end
  end
  if n == 0 then return end
  if #freed > 0 then call('HDEL', INDEX, unpack(freed)) end
  call('HDEL', MESSAGES, unpack(own))
  if members(EXPIRY) > 0 then call('ZREM', EXPIRY, unpack(own)) end
end
