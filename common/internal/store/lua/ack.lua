-- Ends messages without a key that were handled. A repeat finds them gone, and changes nothing.
--
-- ARGV:   '', consumer, n, then n entry ids in ascending order and, if any of their messages is
--         indexed, the n message ids ('' for one that is not).
-- Result: the positions of the entries that the consumer no longer held.

return transition(function()
  allow_at_maxmemory()
  local args, n = ARGV, tonumber(ARGV[3])
  local held, lost, entries, ids = held_by(args[2], args, 4, n + 3), {}, {}, {}
  for at = 0, n - 1 do
    local entry, id = args[at + 4], args[at + 4 + n]
    if not held[entry] then
      lost[#lost + 1] = at
    else
      entries[at + 1 - #lost] = entry
      if id and id ~= '' then ids[#ids + 1] = id end
    end
  end
  acknowledge(entries, ids)
  return lost
end)
