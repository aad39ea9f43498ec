-- Sends plain messages. It gets only the first part of the prelude, since defining the rest takes as
-- long as a lone send does.
--
-- ARGV:   revision, caller, number, how many messages, then for each run of them that shares an
--         envelope: the envelope, how many, and their bodies.
-- Result: "<the first one's entry id> <how many there was room for>", or '' if for none. The others
--         have the ids that follow it.

return once(function()
  local args, n = ARGV, math.min(tonumber(ARGV[4]), vacancies())
  if n <= 0 then return '' end
  prepare_to_append()
  local envelope, run_end = args[5], 6 + args[6]
  local first = call('XADD', STREAM, '*', '_due', envelope, 'body', args[7])
  local following, at = n > 1 and first:match('^%d+') .. '-*', 7
  for _ = 2, n do
    if at == run_end then envelope, run_end, at = args[at + 1], at + 2 + args[at + 2], at + 2 end
    at = at + 1
    call('XADD', STREAM, following, '_due', envelope, 'body', args[at])
  end
  count('sent', n)
  return string.format('%s %d', first, n)
end)
