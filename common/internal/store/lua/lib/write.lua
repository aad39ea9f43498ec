--- include shard, ready

-- Writes messages, each {id, envelope, body}, into a home, with as few calls as can be. In a sorted
-- set each needs a score too. The envelope is JSON.
local function write(messages, home)
  if #messages == 0 then return end
  local scored, located = {}, {}
  for i, message in ipairs(messages) do
    located[2 * i - 1] = message.id
    if home == STREAM then
      located[2 * i] = make_ready(message.envelope, message.body)
    else
      scored[2 * i - 1], scored[2 * i] = message.score, message.id
      located[2 * i] = message.envelope .. '\n' .. message.body
    end
  end
  if home ~= STREAM then call('ZADD', home, unpack(scored)) end
  call('HSET', MESSAGES, unpack(located))
end
