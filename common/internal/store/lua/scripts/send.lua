-- Sends a batch of messages of any sort.
--
-- ARGV:   revision, caller, number, then for each message: options, envelope, body.
--         A plain message has '' as its options, and goes into the stream unread.
-- Result: a line for each message that it got to: its entry id if plain, else "<outcome> <id> <due>";
--         or "full".
--- include shard, transition, once, budget, room, ready, admit

return once(function()
  pending() -- If the group is gone, this fails before anything is written.
  local room, lines = vacancies(), {}
  local duplicate_of = {} -- by key, so that a large message is read only once

  local function send_indexed(options, env, body)
    if not options.replace and duplicate_of[env.key] then return duplicate_of[env.key] end
    local admitted = admit(env, body, options, room > 0)
    if not admitted.id then return 'full' end
    if admitted.grew then room = room - 1 end
    local receipt = string.format(' %s %d', admitted.id, admitted.due)
    if env.key then duplicate_of[env.key] = 'duplicate' .. receipt end
    return admitted.outcome .. receipt
  end

  local function send_plain(envelope, body)
    if room <= 0 then return 'full' end
    room = room - 1
    count('sent')
    return make_ready(envelope, body)
  end

  for i = 4, #ARGV, 3 do
    local options, envelope, body = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    lines[#lines + 1] = options == '' and send_plain(envelope, body) or send_indexed(cjson.decode(options), cjson.decode(envelope), body)
    if over_budget() then break end
  end
  return table.concat(lines, '\n')
end)
