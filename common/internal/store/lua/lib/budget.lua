-- The work of one call is bounded, since Redis serves nobody else meanwhile.

local MAX_COUNT = 500
local MAX_BYTES = 4 * 1024 * 1024
