-- What consumers hold.
--- include shard

-- Those entries, out of list[first..last] in ascending order, that a consumer holds, each with its
-- idle time. XACK and XCLAIM do not check this themselves.
local function held_by(consumer, list, first, last)
  local limit = 2 * (last - first + 1)
  local range = call('XPENDING', STREAM, GROUP, list[first], list[last], string.format('%d', limit), consumer)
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
