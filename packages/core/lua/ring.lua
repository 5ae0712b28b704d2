-- Doubly linked rings inside a lock's hash, so that joining and leaving cost the same at any length.
--   n:<id>, p:<id>  the next and the previous id
-- A ring's name is its own first and last link; a link from the name to itself is not stored.
local cache = require('cache')

local ring = {}

function ring.next(view, id)
  return cache.get(view, 'n:' .. id) or id
end

function ring.previous(view, id)
  return cache.get(view, 'p:' .. id) or id
end

function ring.first(view, name)
  return cache.get(view, 'n:' .. name)
end

local function link(view, before, after)
  cache.set(view, 'n:' .. before, before ~= after and after)
  cache.set(view, 'p:' .. after, before ~= after and before)
end

function ring.insert(view, id, before)
  link(view, id, ring.next(view, before))
  link(view, before, id)
end

function ring.remove(view, id)
  link(view, ring.previous(view, id), ring.next(view, id))
  link(view, id, id)
end

-- Iterates over the ids, or over those that follow `after`. The present one may be removed meanwhile.
function ring.each(view, name, after)
  local coming = ring.next(view, after or name)
  return function()
    local id = coming
    if id ~= name then
      coming = ring.next(view, id)
      return id
    end
  end
end

return ring
