--- include shard, hint

-- Every message that becomes ready does so here. Returns its entry id, which may be asked for.
local function make_ready(envelope, body, entry)
  made_ready = made_ready + 1
  return call('XADD', STREAM, entry or '*', '_due', envelope, 'body', body)
end
