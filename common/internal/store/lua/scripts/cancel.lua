-- Cancels live messages and their successors.
--
-- ARGV:   revision, caller, number, then for each: key, id. One of the two is ''.
-- Result: a JSON list with {id, key, state, due} of each message that it got to, as that was, or
--         {state = 'absent'}.
--- include maxmemory, once, budget, find, discard

return once(function()
  allow_at_maxmemory()
  local changes = {}
  for i = 4, #ARGV, 2 do
    local message, change = find_by_reference(ARGV[i], ARGV[i + 1]), {state = 'absent'}
    if message and message.home ~= DEAD then
      local env = message.env
      change = {id = env.id, key = env.key, state = state_of(message), due = env.due}
      cancel(message)
    end
    changes[#changes + 1] = change
    if over_budget() then break end
  end
  return cjson.encode(changes)
end)
