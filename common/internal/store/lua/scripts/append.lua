-- Sends plain messages, at a fraction of the cost of send.lua. Whatever it leaves unsent, Go offers
-- to that.
--
-- ARGV:   revision, caller, number, how many messages, then for each run of them that shares an
--         envelope: the envelope, how many, and their bodies.
-- Result: "<the first one's entry id> <how many it stored>", or '' if none. The others have the ids
--         that follow it.
--- include transition, once, room, ready

return once(function()
  local args = ARGV
  local n = math.min(tonumber(args[4]), vacancies())
  if n <= 0 then return '' end
  local envelope, run_end = args[5], 6 + args[6]
  local first = make_ready(envelope, args[7])
  local following, at = n > 1 and first:match('^%d+') .. '-*', 7
  for _ = 2, n do
    if at == run_end then envelope, run_end, at = args[at + 1], at + 2 + args[at + 2], at + 2 end
    at = at + 1
    make_ready(envelope, args[at], following)
  end
  count('sent', n)
  return string.format('%s %d', first, n)
end)
