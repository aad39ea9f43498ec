-- Records how a batch of attempts ended. A repeat finds the entries gone, and changes nothing.
--
-- ARGV:   '', consumer, results, then the entry ids in ascending order.
--         Results is a JSON list of {at, verdict, ...} for the entries, by position, that need more
--         than an ack: those of indexed messages and those that did not succeed.
-- Result: {the positions that the consumer no longer held, the positions of those that died}.

local function hold_key(result)
  local ends = after(result.dedupe)
  call('HSET', INDEX, 'done:' .. result.key, ends .. ' ' .. result.id .. ' ' .. result.due)
  call('ZADD', SWEEP, ends, 'done:' .. result.key)
end

local function settle_unfinished(message, result)
  local verdict = result.verdict
  if verdict == 'failed' then
    fail(message, result.error, result.delay)
  elseif verdict == 'snoozed' or verdict == 'returned' then
    run_again(message, result.delay)
  elseif verdict == 'rejected' then
    spend_attempt(message.env, result.error)
    bury(message, verdict)
  else
    message.env.error = result.error
    bury(message, verdict)
  end
end

return transition(function()
  allow_at_maxmemory()
  local held = held_by(ARGV[2], 4, #ARGV)
  local results = {}
  for _, result in ipairs(cjson.decode(ARGV[3])) do results[result.at] = result end

  local lost, died, acked, indexed = {}, {}, {}, {}
  for at = 0, #ARGV - 4 do
    local entry, result = ARGV[at + 4], results[at]
    if not held[entry] then
      lost[#lost + 1] = at
    elseif not result then
      acked[#acked + 1] = entry
    elseif result.verdict == 'handled' then
      acked[#acked + 1] = entry
      indexed[#indexed + 1] = 'entry:' .. result.id
      if release_key(result) and result.dedupe then hold_key(result) end
    else
      -- If another client deleted the entry, the reaper finds it so and counts it.
      local message = load_entry(entry)
      if message then settle_unfinished(message, result) end
      if message and message.home == DEAD then died[#died + 1] = at end
    end
  end

  if #acked > 0 then
    call('XACK', STREAM, GROUP, unpack(acked))
    call('XDEL', STREAM, unpack(acked))
    count('handled', #acked)
  end
  if #indexed > 0 then call('HDEL', INDEX, unpack(indexed)) end
  return {lost, died}
end)
