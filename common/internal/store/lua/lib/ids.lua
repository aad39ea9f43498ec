--- include clock

local shard_number = STREAM:match(':(%d+)}')

-- Gives a new message, whose envelope has a nonce, its id.
local function assign_id(env)
  env.id, env.nonce = string.format('%s-%d-0-%s', shard_number, now, env.nonce), nil
end
