-- The holders of a contended lock, each with a lease of its own.
--   h:<id>          "token since expires info"; token 0 is a reservation for a woken waiter, or the rest of a minHoldMs
--   lease:<id>      the longest lease that it has asked for; the first release does not store this
--   <mode>:<owner>  the owner's hold count
--   t:<owner>       the token that the owner's re-entries get
--   exclusive, shared  the permits in use
--   sweep           no lease ends before this time
--   calm            among many holders, none is looked for before this time
--   cursor, soonest  in a sweep that takes several calls: the last holder seen, and the first expiry so far
--   expires         when the key does
local context, cache, ring, records = require('context'), require('cache'), require('ring'), require('records')
local decode = require('info')

-- A sweep looks for expired holders. One call visits at most SLICE of a lock's, and after more than MANY live ones
-- the next call waits CALM_MS for each.
local SLICE, MANY, CALM_MS = 256, 100, 0.05

-- ALIVE_MS: how long a client's waiters count as alive after it was last heard of.
local holders = { ALIVE_MS = 4000 }

local function usage(mode)
  return (mode == 'x' or mode == 'w') and 'exclusive' or 'shared'
end

function holders.get(view, id)
  local record = cache.get(view, 'h:' .. id)
  return record and records.parse_holder(id, record)
end

function holders.granted(view, id)
  local holder = holders.get(view, id)
  return holder and holder.token ~= '0' and holder
end

function holders.is_reservation(holder)
  return holder.token == '0' and string.sub(holder.id, -1) ~= '~'
end

-- Whether the holder's owner has another hold: a re-entry, or the other side of a read-write lock.
function holders.has_company(view, holder)
  local owner = decode(holder.info).owner or holder.id
  return cache.number(view, 'x:' .. owner) + cache.number(view, 'w:' .. owner) + cache.number(view, 'r:' .. owner) > 1
end

local function count_owner(view, holder, step)
  if holder.token == '0' then
    return
  end
  local info = decode(holder.info)
  local mode, owner = info.mode, info.owner or holder.id
  local count = cache.add(view, mode .. ':' .. owner, step)
  if mode == 's' or mode == 'g' then
    return
  elseif step > 0 then
    cache.set(view, 't:' .. owner, holder.token)
  elseif count == 0 and (mode == 'x' or not cache.get(view, (mode == 'r' and 'w:' or 'r:') .. owner)) then
    cache.set(view, 't:' .. owner, false)
  end
end

function holders.keep_key(view, time)
  if time > cache.number(view, 'expires') then
    cache.set(view, 'expires', time)
  end
end

function holders.save(view, holder)
  local expires = holder.expires
  cache.set(view, 'h:' .. holder.id, records.format_holder(holder))
  local alone = ring.first(view, 'held') == ring.previous(view, 'held')
  if alone or expires < cache.number(view, 'sweep') then
    cache.set(view, 'sweep', expires)
  end
  if expires < cache.number(view, 'soonest') then
    cache.set(view, 'soonest', expires)
  end
  holders.keep_key(view, expires)
end

-- Makes the holder last at least `ms` from now. The caller saves it.
function holders.prolong(view, holder, ms)
  local now, field = context.now(), 'lease:' .. holder.id
  holder.expires = math.max(holder.expires or 0, now + ms)
  local longest = tonumber(cache.get(view, field))
  if not longest or longest < tonumber(ms) then
    cache.set(view, field, holder.expires > now + ms and not longest and holder.expires - now or ms)
  end
  context.note_lease(ms)
end

function holders.add(view, holder)
  local info = decode(holder.info)
  cache.add(view, usage(info.mode), info.permits)
  ring.insert(view, holder.id, ring.previous(view, 'held'))
  count_owner(view, holder, 1)
  holders.save(view, holder)
end

function holders.remove(view, holder)
  local info = decode(holder.info)
  cache.add(view, usage(info.mode), -info.permits)
  if cache.get(view, 'cursor') == holder.id then
    cache.set(view, 'cursor', ring.previous(view, holder.id))
  end
  ring.remove(view, holder.id)
  count_owner(view, holder, -1)
  cache.set(view, 'h:' .. holder.id, false)
  cache.set(view, 'lease:' .. holder.id, false)
end

function holders.reassign(view, holder, token, info)
  count_owner(view, holder, -1)
  holder.token, holder.since, holder.info = token, context.now_text, info
  count_owner(view, holder, 1)
  holders.save(view, holder)
end

-- Each caller is held to its own limit, so callers that disagree never exceed the larger one.
function holders.admit(view, info)
  if cache.get(view, 'exclusive') then
    return false
  elseif usage(info.mode) == 'exclusive' then
    return not cache.get(view, 'shared')
  end
  return info.mode ~= 's' or cache.number(view, 'shared') + info.permits <= info.limit
end

function holders.next_sweep(view)
  return math.max(cache.number(view, 'sweep'), cache.number(view, 'calm'))
end

-- Only a clock that has stepped back leaves a holder more time than it ever asked for, and no holder counts on that.
local function limit_lease(view, holder)
  local longest = holders.is_reservation(holder) and holders.ALIVE_MS or cache.get(view, 'lease:' .. holder.id)
  if longest and holder.expires > context.now() + longest + 1 then
    holder.expires = context.now() + longest + 1
    holders.save(view, holder)
  end
end

-- Removes expired holders, if a sweep is due.
function holders.sweep(view)
  local now = context.now()
  if now < holders.next_sweep(view) then
    return
  end
  -- The first release does not move the cursor when it removes that holder.
  local cursor = cache.get(view, 'cursor')
  cursor = cursor and cache.get(view, 'h:' .. cursor) and cursor
  local soonest, visits, live = cursor and tonumber(cache.get(view, 'soonest')), 0, 0
  for id in ring.each(view, 'held', cursor) do
    local holder = holders.get(view, id)
    if holder.expires <= now then
      holders.remove(view, holder)
    else
      limit_lease(view, holder)
      cursor, live, soonest = id, live + 1, math.min(soonest or holder.expires, holder.expires)
    end
    visits = visits + 1
    if visits == SLICE then
      break
    end
  end
  local finished = ring.next(view, cursor or 'held') == 'held'
  cache.set(view, 'cursor', not finished and cursor)
  cache.set(view, 'soonest', not finished and soonest)
  cache.set(view, 'sweep', finished and soonest or not finished and now)
  if live > MANY then
    cache.set(view, 'calm', now + math.floor(live * CALM_MS))
  end
end

function holders.entry(view, holder)
  -- Whole milliseconds after the present one, as PTTL counts them.
  local remaining = math.max(holder.expires - context.now() - 1, 0)
  local info = decode(holder.info)
  local count = cache.get(view, info.mode .. ':' .. (info.owner or holder.id))
  return records.entry(holder.id, holder.token, holder.since, remaining, count, holder.info)
end

return holders
