-- Opens and closes the hash of a contended lock. Its `family` field says which kinds may share the name.
local batch, hash, ring, decode = require('batch'), require('hash'), require('ring'), require('info')
local holders = require('holders')

local FAMILIES = { x = 'lock', w = 'read-write', r = 'read-write', s = 'semaphore', g = 'striped' }

local state = {}

function state.family(info)
  return FAMILIES[info.mode] .. (info.mode == 'g' and ' ' .. info.limit or '')
end

-- On Redis 6.2 and 7.0 PTTL runs on during a script, so it must not be added to the batch's older time.
-- A key lives through the millisecond in which its PTTL is 0.
local function expiry_of(key)
  local left = math.max(redis.call('PTTL', key), 0)
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000) + left + 1
end

-- Rewrites a lone holder's fields in the contended form.
local function adopt(view, info_text)
  local fields = redis.call('HGETALL', view.key)
  for index = 1, #fields, 2 do
    hash.set(view, fields[index], false)
  end
  for index = 1, #fields, 2 do
    local id = string.match(fields[index], '^l:(.*)$')
    if id then
      local token, since = string.match(fields[index + 1], '^(%d+) (%d+)$')
      local expires = expiry_of(view.key)
      hash.set(view, 'family', state.family(decode(info_text)))
      holders.add(view, { id = id, token = token, since = since, expires = expires, info = info_text })
    end
  end
end

-- Returns the lock without its expired holders, or nil if the key is absent or holds something else.
function state.open(key, id)
  local view = batch.views[key]
  if not view then
    view = hash.open(key, {
      'family', 'i', 'exclusive', 'shared', 'waiting', 'sweep', 'calm', 'expires',
      'n:held', 'p:held', 'n:queue', 'p:queue', 'h:' .. id, 'q:' .. id, 'n:' .. id, 'p:' .. id,
      'c:' .. batch.client_of(id),
    })
    if hash.get(view, 'i') then
      adopt(view, hash.get(view, 'i'))
    end
    if not hash.get(view, 'family') then
      return nil
    end
  end
  holders.expire(view)
  return view
end

function state.is_empty(view)
  return not ring.first(view, 'held') and not ring.first(view, 'queue')
end

-- The view stays open for the batch's other operations on the name, and is written once, at its end.
function state.close(view)
  if state.is_empty(view) then
    batch.views[view.key] = nil
    redis.call('DEL', view.key)
  else
    batch.views[view.key] = view
  end
end

function state.save(view)
  local prolonged = view.changed.expires
  hash.flush(view)
  if prolonged then
    redis.call('PEXPIREAT', view.key, batch.digits(hash.number(view, 'expires')))
  end
end

return state
