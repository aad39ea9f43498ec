--- include shard

local stored_settings = call('HGET', META, 'settings')
local settings = stored_settings and cjson.decode(stored_settings)
