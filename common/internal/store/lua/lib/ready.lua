--- include shard, transition

-- Every message that becomes ready does so here. Returns its entry id, which may be asked for.
local function make_ready(envelope, body, entry)
  -- Only some consumers wait for hints, and those only once they have found nothing ready.
  if hinting and nothing_ready == nil then nothing_ready = call('XLEN', STREAM) <= pending() end
  return call('XADD', STREAM, entry or '*', '_due', envelope, 'body', body)
end
