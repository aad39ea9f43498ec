-- Records how attempts ended, where ack.lua will not do. A repeat changes nothing.
--
-- ARGV:   '', consumer, results: a JSON list of {entry, verdict, ...} in ascending order of entry.
--         Then the bytes that they commit, in their order: a checkpoint, each follow-up's body.
-- Result: {the positions that the consumer no longer held, the positions of those that died}.
--- include shard, maxmemory, transition, clock, holding, handled, ids, load, move, keys, admit, bury, retry

local function hold_key(result)
  local ends = after(result.dedupe)
  call('HSET', INDEX, 'done:' .. result.key, ends .. ' ' .. result.id .. ' ' .. result.due)
  call('ZADD', SWEEP, ends, 'done:' .. result.key)
end

-- Writes the checkpoint and the follow-ups of an attempt, whose bytes start at ARGV[result.bytes].
local function commit(result)
  local at = result.bytes
  if result.checkpoint then
    if ARGV[at] == '' then call('HDEL', CHECKPOINTS, result.key) else call('HSET', CHECKPOINTS, result.key, ARGV[at]) end
    at = at + 1
  end
  for i, follow_up in ipairs(result.follow_ups or {}) do
    local env, body = follow_up.envelope, ARGV[at + i - 1]
    env.due = env.due or after(follow_up.delay or 0)
    if env.to then
      assign_id(env)
      post({env = env, body = body})
    else
      admit(env, body, follow_up, true)
    end
  end
end

local function settle_unfinished(message, result)
  local verdict = result.verdict
  -- The consumer may have gone by a TTL that the queue no longer has.
  if verdict == 'expired' and (expiry_of(message.env) or math.huge) > now then verdict = 'returned' end
  if verdict == 'failed' then
    local retried = fail(message, result.error, result.delay)
    if retried then run_again({message}) end
  elseif verdict == 'snoozed' or verdict == 'returned' then
    if result.delay then postpone(message.env, result.delay) end
    run_again({message})
    if result.bytes then commit(result) end
  elseif verdict == 'rejected' then
    spend_attempt(message.env, result.error)
    bury(message, verdict)
  else
    message.env.error = result.error or message.env.error
    bury(message, verdict)
  end
end

return transition(function()
  allow_at_maxmemory()
  local results, entries = cjson.decode(ARGV[3]), {}
  for i, result in ipairs(results) do entries[i] = result.entry end
  local held = held_by(ARGV[2], entries, 1, #entries)

  local lost, died, acked, ids = {}, {}, {}, {}
  for i, result in ipairs(results) do
    if not held[result.entry] then
      lost[#lost + 1] = i - 1
    elseif result.verdict == 'handled' then
      call('XACK', STREAM, GROUP, result.entry)
      acked[#acked + 1], ids[#ids + 1] = result.entry, result.id
      local owns_key = result.key and call('HGET', MESSAGES, result.id) == result.entry
      if owns_key then
        local freed = release_key(result)
        if freed and result.dedupe then hold_key(result) end
      end
      if result.bytes then commit(result) end
    else
      -- If another client deleted the entry, the reaper finds it so and counts it.
      local message = load_entry(result.entry)
      if message then settle_unfinished(message, result) end
      if message and message.env.died then died[#died + 1] = i - 1 end
    end
  end
  finish_handled(acked, ids, 0, {})
  return {lost, died}
end)
