-- Sends a batch of plain messages that share an envelope. It gets only the first part of the
-- prelude, since defining the rest takes as long as a lone send does.
--
-- ARGV:   revision, caller, number, envelope, then the bodies.
-- Result: a line with the entry id of each message, as far as there was room.

return once(function()
  local args, envelope, entries, n = ARGV, ARGV[4], {}, math.min(#ARGV - 4, vacancies())
  if n > 0 then prepare_to_append() end
  for i = 1, n do entries[i] = call('XADD', STREAM, '*', '_due', envelope, 'body', args[i + 4]) end
  count('sent', #entries)
  return table.concat(entries, '\n')
end)
