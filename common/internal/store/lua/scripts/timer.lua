-- Sends one timer that has no TTL, in half the time that send.lua takes. If its key is in use, the shard
-- is full or it is due already, it leaves the message to that.
--
-- ARGV:   revision, caller, number, a nonce, key, delay, due (0 if it has a delay), fields, body. The fields
--         are as for send.lua.
-- Result: "created <id> <due>", or ''.
--- include shard, replay, hint, clock, room, ids, write

local early = early_reply()
if early then return early end

local nonce, key, delay, due, fields, body = unpack(ARGV, 4)
local due_at = due == '0' and after(tonumber(delay)) or tonumber(due)
local key_field = key ~= '' and 'key:' .. key
local users = key_field and call('HMGET', INDEX, key_field, 'done:' .. key)
if users and (users[1] or users[2]) or due_at <= now or vacancies() <= 0 then return remember('') end

if due == '0' then due = string.format('%d', due_at) end
local id = new_id(nonce)
call('ZADD', TIMERS, due, id)
call('HSET', MESSAGES, id, record_of(new_envelope(id, due, fields), body))
if key_field then call('HSET', INDEX, key_field, id) end
call('HINCRBY', META, 'sent', '1')
hint_unless_visited_by(due_at)
return remember('created ' .. id .. ' ' .. due, 'last_id', id)
