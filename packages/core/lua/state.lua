-- Opens and closes the hash of a contended lock. Its `family` field says which kinds may share the name, and
-- `clock` when it was last written. An open lock is a view, which the call's operations share and its end saves.
local context, cache, ring, records = require('context'), require('cache'), require('ring'), require('records')
local decode, holders = require('info'), require('holders')

local FAMILIES = { x = 'lock', w = 'read-write', r = 'read-write', s = 'semaphore', g = 'striped' }

local state = {}

function state.family(info)
  return FAMILIES[info.mode] .. (info.mode == 'g' and ' ' .. info.limit or '')
end

-- On Redis 6.2 and 7.0 PTTL runs on during a script, so it must not be added to the batch's older time.
-- A key lives through the millisecond in which its PTTL is 0.
local function expiry_of(key, longest_lease)
  -- More than the longest lease is left only if the clock has stepped back.
  local left = math.min(math.max(redis.call('PTTL', key), 0), longest_lease or math.huge)
  local time = context.time()
  return time[1] * 1000 + math.floor(time[2] / 1000) + left + 1
end

-- Rewrites a lone holder's fields in the contended form.
local function convert_lone(view, info)
  local fields, holder, lease = redis.call('HGETALL', view.key), nil, nil
  for index = 1, #fields, 2 do
    local field, value = fields[index], fields[index + 1]
    holder = holder or string.sub(field, 1, 2) == 'l:' and records.parse_lone(string.sub(field, 3), value)
    lease = lease or field == 'lease' and value
    cache.set(view, field, false)
  end
  if holder then
    holder.info, holder.expires = info, expiry_of(view.key, lease)
    cache.set(view, 'family', state.family(decode(info)))
    cache.set(view, 'lease:' .. holder.id, lease)
    holders.add(view, holder)
  end
end

-- Returns the lock's view, or nil if the key is absent or holds something else. `id` says which fields to read ahead.
function state.open(key, id)
  if context.views[key] then
    return context.views[key]
  end
  local view = cache.open(key, {
    'family', 'i', 'exclusive', 'shared', 'waiting', 'sweep', 'calm', 'cursor', 'soonest', 'clock', 'expires',
    'n:held', 'p:held', 'n:queue', 'p:queue', 'h:' .. id, 'q:' .. id, 'n:' .. id, 'p:' .. id, 'lease:' .. id,
    'c:' .. records.client_of(id),
  })
  if cache.get(view, 'i') then
    convert_lone(view, cache.get(view, 'i'))
  end
  if not cache.get(view, 'family') then
    return nil
  end
  -- The clock has stepped back, so the planned sweep is too far off, and the leases are too long.
  if context.now() < cache.number(view, 'clock') then
    for _, field in ipairs({ 'sweep', 'calm', 'cursor' }) do
      cache.set(view, field, false)
    end
  end
  holders.sweep(view)
  context.views[key] = view
  return view
end

function state.is_empty(view)
  return not ring.first(view, 'held') and not ring.first(view, 'queue')
end

-- Ends an operation that may have changed the lock. A view that was only read is never saved.
function state.close(view)
  view.is_written, view.statuses = true, nil
  if state.is_empty(view) then
    context.views[view.key] = nil
    redis.call('DEL', view.key)
  end
end

function state.save_all()
  for key, view in pairs(context.views) do
    if view.is_written and next(view.changed) then
      local prolonged = view.changed.expires
      cache.set(view, 'clock', context.now_text)
      cache.flush(view)
      if prolonged then
        redis.call('PEXPIREAT', key, context.digits(cache.number(view, 'expires')))
      end
    end
  end
end

return state
