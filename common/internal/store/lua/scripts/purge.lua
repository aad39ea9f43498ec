-- Removes those of some messages that are still in a state. A live one goes as by a cancel.
--
-- ARGV:   revision, caller, number, state, then ids.
-- Result: a line for each id that it got to: purged or absent.
--- include maxmemory, once, budget, find, discard

return once(function()
  allow_at_maxmemory()
  local lines = {}
  for i = 5, #ARGV do
    local message, outcome = find(ARGV[i]), 'absent'
    if message and state_of(message) == ARGV[4] then
      if message.home == DEAD then discard(message, 'purged') else cancel(message) end
      outcome = 'purged'
    end
    lines[#lines + 1] = outcome
    if over_budget() then break end
  end
  return table.concat(lines, '\n')
end)
