-- Cancels a live message and its successor.
--
-- ARGV:   revision, caller, number, key, id. One of key and id is ''.
-- Result: JSON {id, key, state, due} of the message as it was, or {state = 'absent'}.

return once(function()
  allow_at_maxmemory()
  local message = find_by_reference(ARGV[4], ARGV[5])
  if not message or message.home == DEAD then return cjson.encode({state = 'absent'}) end

  local env, state = message.env, state_of(message)
  cancel(message)
  return cjson.encode({id = env.id, key = env.key, state = state, due = env.due})
end)
