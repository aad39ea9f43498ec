-- Reads one message.
--
-- ARGV:   revision, key, id. One of key and id is ''.
-- Result: the message as describe gives it, or {}.
--- include transition, find, describe

return transition(function()
  local message = find_by_reference(ARGV[2], ARGV[3])
  return message and describe(message) or {}
end)
