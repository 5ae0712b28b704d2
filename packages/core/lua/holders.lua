-- The holders of a contended lock, each with a lease of its own.
--   h:<id>          "token since expires info"; token 0 is a place kept for a woken waiter, or by minHoldMs
--   <mode>:<owner>  the owner's hold count
--   t:<owner>       the token that the owner's re-entries get
--   exclusive, shared  the permits in use
--   sweep           no lease ends before this time
--   calm            among many holders, none is looked for before this time
--   expires         when the key does
local batch, hash, ring, decode = require('batch'), require('hash'), require('ring'), require('info')

-- Looking for expired holders visits them all, so a large set is left in peace for this long per holder.
local CALM_MS, MANY = 0.05, 100

local holders = {}

local function usage(mode)
  return (mode == 'x' or mode == 'w') and 'exclusive' or 'shared'
end

function holders.get(view, id)
  local record = hash.get(view, 'h:' .. id)
  if record then
    local token, since, expires, info = string.match(record, '^(%d+) (%d+) (%d+) (.*)$')
    return { id = id, token = token, since = since, expires = tonumber(expires), info = info }
  end
end

function holders.is_kept_place(holder)
  return holder.token == '0' and string.sub(holder.id, -1) ~= '~'
end

function holders.count(view, holder)
  local info = decode(holder.info)
  return hash.get(view, info.mode .. ':' .. (info.owner or holder.id))
end

-- Whether the holder's owner has another hold: a re-entry, or the other side of a read-write lock.
function holders.has_company(view, holder)
  local owner = decode(holder.info).owner or holder.id
  return hash.number(view, 'x:' .. owner) + hash.number(view, 'w:' .. owner) + hash.number(view, 'r:' .. owner) > 1
end

local function count_owner(view, holder, step)
  if holder.token == '0' then
    return
  end
  local info = decode(holder.info)
  local mode, owner = info.mode, info.owner or holder.id
  local count = hash.add(view, mode .. ':' .. owner, step)
  if mode == 's' or mode == 'g' then
    return
  elseif step > 0 then
    hash.set(view, 't:' .. owner, holder.token)
  elseif count == 0 and (mode == 'x' or not hash.get(view, (mode == 'r' and 'w:' or 'r:') .. owner)) then
    hash.set(view, 't:' .. owner, false)
  end
end

function holders.keep_key(view, time)
  if time > hash.number(view, 'expires') then
    hash.set(view, 'expires', time)
  end
end

function holders.save(view, holder)
  local expires = holder.expires
  local record = string.format('%s %s %.0f ', holder.token, holder.since, expires) .. holder.info
  hash.set(view, 'h:' .. holder.id, record)
  local alone = ring.first(view, 'held') == ring.previous(view, 'held')
  if alone or expires < hash.number(view, 'sweep') then
    hash.set(view, 'sweep', expires)
  end
  holders.keep_key(view, expires)
end

function holders.add(view, holder)
  local info = decode(holder.info)
  hash.add(view, usage(info.mode), info.permits)
  ring.insert(view, holder.id, ring.previous(view, 'held'))
  count_owner(view, holder, 1)
  holders.save(view, holder)
end

function holders.remove(view, holder)
  local info = decode(holder.info)
  hash.add(view, usage(info.mode), -info.permits)
  ring.remove(view, holder.id)
  count_owner(view, holder, -1)
  hash.set(view, 'h:' .. holder.id, false)
end

function holders.reassign(view, holder, token, info)
  count_owner(view, holder, -1)
  holder.token, holder.since, holder.info = token, batch.digits(batch.now()), info
  count_owner(view, holder, 1)
  holders.save(view, holder)
end

-- Each caller is held to its own limit, so callers that disagree never exceed the larger one.
function holders.admit(view, info)
  if hash.get(view, 'exclusive') then
    return false
  elseif usage(info.mode) == 'exclusive' then
    return not hash.get(view, 'shared')
  end
  return info.mode ~= 's' or hash.number(view, 'shared') + info.permits <= info.limit
end

function holders.next_sweep(view)
  return math.max(hash.number(view, 'sweep'), hash.number(view, 'calm'))
end

function holders.expire(view)
  local now = batch.now()
  if now < holders.next_sweep(view) then
    return
  end
  local left, soonest = 0, nil
  for id in ring.each(view, 'held') do
    local holder = holders.get(view, id)
    if holder.expires <= now then
      holders.remove(view, holder)
    else
      left, soonest = left + 1, math.min(soonest or holder.expires, holder.expires)
    end
  end
  hash.set(view, 'sweep', soonest)
  if left > MANY then
    hash.set(view, 'calm', now + math.floor(left * CALM_MS))
  end
end

function holders.entry(view, holder)
  -- Whole milliseconds after the present one, as PTTL counts them.
  local remaining = math.max(holder.expires - batch.now() - 1, 0)
  return batch.entry(holder.id, holder.token, holder.since, remaining, holders.count(view, holder), holder.info)
end

return holders
