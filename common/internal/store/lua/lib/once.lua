--- include replay, transition

-- Runs the body of a script that must act once. It returns a string.
local function once(body)
  return early_reply() or remember(transition(body))
end
