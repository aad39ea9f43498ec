--- include shard

local settings = stored_settings and cjson.decode(stored_settings)
