-- The work of one call is bounded, since Redis serves nobody else meanwhile.
--
-- A caller bounds what it sends, but cannot know the size of what a script finds. So whatever reads a
-- stored body counts it here, and each loop stops once that is over budget. Go calls again for the rest.

local MAX_COUNT = 500
local MAX_BYTES = 4 * 1024 * 1024

local bytes_read = 0

local function count_read(text)
  bytes_read = bytes_read + #text
end

local function over_budget()
  return bytes_read >= MAX_BYTES
end
