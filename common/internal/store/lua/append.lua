-- Sends a batch of plain messages that share an envelope. It gets only the first part of the
-- prelude, since defining the rest takes as long as a lone send does.
--
-- ARGV:   revision, caller, number, envelope, then the bodies.
-- Result: a line with the entry id of each message, as far as there was room.

return once(function()
  check_for_ready()
  local args, envelope, entries = ARGV, ARGV[4], {}
  for i = 1, math.min(#args - 4, vacancies()) do
    entries[i] = call('XADD', STREAM, '*', '_due', envelope, 'body', args[i + 4])
  end
  appended = #entries > 0
  count('sent', #entries)
  return table.concat(entries, '\n')
end)
