-- Sends plain messages, at a fraction of the cost of send.lua. Whatever it leaves unsent, Go offers
-- to that. Like timer.lua it does without the frame of transition.lua, which costs as much as a lone send.
--
-- ARGV:   revision, caller, number, how many messages, then for each run of them that shares an
--         envelope: the envelope, how many, and their bodies.
-- Result: "<the first one's entry id> <how many it stored>", or '' if none. The others have the ids
--         that follow it.
--- include shard, replay, hint, room, ready

local early = early_reply()
if early then return early end

local args = ARGV
local stored, n = args[4], tonumber(args[4])
if share then
  n = math.min(n, vacancies())
  stored = string.format('%d', n)
end
if n <= 0 then return remember('') end

local first = make_ready(args[5], args[7])
if n > 1 then
  local envelope, run_end, following, at = args[5], 6 + args[6], first:match('^%d+') .. '-*', 7
  for _ = 2, n do
    if at == run_end then envelope, run_end, at = args[at + 1], at + 2 + args[at + 2], at + 2 end
    at = at + 1
    make_ready(envelope, args[at], following)
  end
end
call('HINCRBY', META, 'sent', stored)
hint_if_nothing_was_ready()
return remember(first .. ' ' .. stored)
