-- Counts the scheduled messages that are due by each of some times.
--
-- ARGV:   revision, then times in ascending order.
-- Result: for each time, how many are due by then; and last, how many have a due time at all.
--- include shard, transition

return transition(function()
  local due = {}
  for i = 2, #ARGV do due[i - 1] = call('ZCOUNT', TIMERS, '-inf', ARGV[i]) end
  due[#due + 1] = call('ZCOUNT', TIMERS, '-inf', '(+inf')
  return due
end)
