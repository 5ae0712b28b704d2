-- Decodes what a caller says of itself: the JSON array [kind, permits, limit, host, pid, label, owner].
-- Without an owner, the caller's id is its owner.
local MODES = { lock = 'x', fair = 'x', write = 'w', read = 'r', semaphore = 's', striped = 'g' }

local decoded = {}

return function(text)
  local info = decoded[text]
  if not info then
    local fields = cjson.decode(text)
    info = { mode = MODES[fields[1]], permits = fields[2], limit = fields[3], owner = fields[7] }
    decoded[text] = info
  end
  return info
end
