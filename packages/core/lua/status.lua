-- How long a name under the prefix stays held. It writes nothing, and its cost does not grow with the holders.
local batch, hash, ring, decode = require('batch'), require('hash'), require('ring'), require('info')
local holders, state = require('holders'), require('state')

local MAX_VISITS = 100

return function(key, side)
  local view = state.open(key, '')
  if not view or side and not hash.get(view, side == 'write' and 'exclusive' or 'shared') then
    return 'ok -2'
  end
  local latest, visits = 0, 0
  for id in ring.each(view, 'held') do
    visits = visits + 1
    if visits > MAX_VISITS then
      -- No lease outlasts the key.
      latest = hash.number(view, 'expires')
      break
    end
    local holder = holders.get(view, id)
    if not holders.is_kept_place(holder) and (not side or decode(holder.info).kind == side) then
      latest = math.max(latest, holder.expires)
    end
  end
  return 'ok ' .. (latest > batch.now() and batch.digits(latest - batch.now() - 1) or '-2')
end
