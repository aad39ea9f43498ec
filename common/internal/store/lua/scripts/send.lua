-- Sends a batch of messages of any sort.
--
-- ARGV:   revision, caller, number, then for each message: options, envelope, body.
--         A plain message has '' as its options, and goes into the stream unread.
-- Result: a line for each message: its entry id if plain, else "<outcome> <id> <due>"; or "full".
--- include shard, transition, once, room, ready, admit

return once(function()
  pending() -- If the group is gone, this fails before anything is written.
  local room, lines, plain = vacancies(), {}, 0
  for i = 4, #ARGV, 3 do
    local line = 'full'
    if ARGV[i] ~= '' then
      local admitted = admit(cjson.decode(ARGV[i + 1]), ARGV[i + 2], cjson.decode(ARGV[i]), room > 0)
      if admitted.id then line = string.format('%s %s %d', admitted.outcome, admitted.id, admitted.due) end
      if admitted.grew then room = room - 1 end
    elseif room > 0 then
      line = make_ready(ARGV[i + 1], ARGV[i + 2])
      room, plain = room - 1, plain + 1
    end
    lines[(i - 1) / 3] = line
  end
  if plain > 0 then count('sent', plain) end
  return table.concat(lines, '\n')
end)
