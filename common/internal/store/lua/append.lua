-- Sends plain messages. It is a short cut past send.lua, and has no prelude, since defining that takes
-- as long as a lone send does. Whatever it leaves unsent, Go offers to send.lua, which says why.
--
-- ARGV:   revision, caller, number, how many messages, then for each run of them that shares an
--         envelope: the envelope, how many, and their bodies.
-- Result: "<the first one's entry id> <how many it stored>", or '' if none. The others have the ids
--         that follow it.

local STREAM, META, TIMERS, SWEEP = unpack(KEYS)
local call, args = redis.call, ARGV
local caller, number, n = args[2], args[3], tonumber(args[4])
local format, revision, record, share, hinting = unpack(call('HMGET', META, 'format', 'revision', caller, 'share', 'hinting'))

if format ~= '1' then return '' end
-- As in the prelude's once.
if record then
  local last, reply = record:match('^%*?(%d+) ()')
  if last == number then return record:sub(reply) end
  if tonumber(last) > tonumber(number) then return '' end
end
if revision ~= args[1] then return '' end

-- As in its vacancies, prepare_to_append and hint.
if share then n = math.min(n, share - call('XLEN', STREAM) - call('ZCARD', TIMERS) + 1) end
local reply = ''
if n > 0 then
  local nothing_ready = hinting and call('XLEN', STREAM) <= call('XPENDING', STREAM, 'due')[1]
  local envelope, run_end = args[5], 6 + args[6]
  local first = call('XADD', STREAM, '*', '_due', envelope, 'body', args[7])
  local following, at = n > 1 and first:match('^%d+') .. '-*', 7
  for _ = 2, n do
    if at == run_end then envelope, run_end, at = args[at + 1], at + 2 + args[at + 2], at + 2 end
    at = at + 1
    call('XADD', STREAM, following, '_due', envelope, 'body', args[at])
  end
  local stored = share and string.format('%d', n) or args[4]
  call('HINCRBY', META, 'sent', stored)
  if nothing_ready then
    local namespace, queue, shard = STREAM:match('^([^{]*):{([^:]*):(%d+)}')
    redis.pcall('PUBLISH', namespace .. ':hints:queue:' .. queue, 'ready ' .. queue .. ' ' .. shard)
  end
  reply = first .. ' ' .. stored
end
call('HSET', META, caller, number .. ' ' .. reply)
if not record then call('ZADD', SWEEP, '0', caller) end
return reply
