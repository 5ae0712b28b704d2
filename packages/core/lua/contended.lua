-- The verbs of `lock` for a name with several holders or any waiter. Mutex, read-write lock and semaphore differ
-- only in which holders may stand together.
local context, cache, ring, records = require('context'), require('cache'), require('ring'), require('records')
local decode, holders, queue, state = require('info'), require('holders'), require('queue'), require('state')

local verbs = {}

-- A holder with token '0' has not been granted the lock: it is a reservation, or the rest of a minHoldMs.
-- `place` is what the id has here already: a reservation, or on a resend the hold itself.
local function grant(view, id, args, place, owners_token)
  local holder = place or { id = id, since = context.now_text, info = args.info }
  local resent = place and place.token ~= '0'
  holder.expires = resent and holder.expires
  holders.prolong(view, holder, args.leaseMs)
  if resent and not context.header.quorum then
    -- What the first run reserved is unknown here, so the caller may use none of it.
    holders.save(view, holder)
    return 'granted ' .. holder.token .. ' 0 0'
  end
  local token, reserved = require('tokens').issue(args)
  -- A quorum's client may not accept the owner's token from this node alone, and then stores the new one.
  if place then
    holders.reassign(view, holder, owners_token or token, args.info)
  else
    holder.token = owners_token or token
    holders.add(view, holder)
  end
  return 'granted ' .. token .. ' ' .. reserved .. ' ' .. (owners_token or '0')
end

function verbs.acquire(view, id, args)
  local info = decode(args.info)
  local queued = queue.get(view, id)
  -- Any attempt speaks for all of its client's waiters: in a moving queue the one that polls has often left it.
  if select(2, queue.alive_until(view, id)) > 0 then
    queue.heartbeat(view, id, 0)
  end
  local retry_at = queue.advance(view, id)

  if state.is_empty(view) then
    cache.set(view, 'family', state.family(info))
  elseif cache.get(view, 'family') ~= state.family(info) then
    return 'conflict ' .. cache.get(view, 'family')
  end

  local holder = holders.get(view, id)
  local may_reenter = args.mayReenter or args.intent == 'reenter' or args.intent == 'heal'
  local owners_token = info.owner and may_reenter and cache.get(view, 't:' .. info.owner)
  if holder then
    -- A re-entry that is asked for again keeps its owner's token.
    local reenters = holder.token == '0' or holders.has_company(view, holder)
    return grant(view, id, args, holder, reenters and owners_token)
  elseif owners_token then
    if info.mode == 'w' and args.intent ~= 'heal' and not cache.get(view, 'w:' .. info.owner) then
      return 'deadlock'
    elseif queued then
      queue.leave(view, id)
    end
    return grant(view, id, args, nil, owners_token)
  elseif args.intent == 'reenter' then
    return 'gone'
  elseif args.intent == 'heal' and require('redlock').make_room(view, id, info) then
    return grant(view, id, args)
  elseif not ring.first(view, 'queue') and holders.admit(view, info) then
    return grant(view, id, args)
  end

  local joined = args.intent == 'wait' and not queued
  if joined then
    queue.join(view, id, args.info, args.rank, args.follows)
    -- A rank may put the newcomer at the front.
    if args.rank then
      retry_at = queue.advance(view, id)
      holder = holders.get(view, id)
      if holder then
        return grant(view, id, args, holder)
      end
    end
  end
  local blocker = ring.first(view, 'held')
  return string.format(
    'busy %.0f %d %s',
    math.max((retry_at or holders.next_sweep(view)) - context.now(), 0),
    joined and 1 or 0,
    blocker and holders.entry(view, holders.get(view, blocker)) or ''
  )
end

function verbs.renew(view, id, args)
  local holder = holders.granted(view, id)
  if holder then
    holders.prolong(view, holder, args.leaseMs)
    holders.save(view, holder)
    return 'ok'
  end
end

-- Gives a hold a new token and info. Fields: token, reserve, info. Replies "ok" or "gone".
function verbs.reassign(view, id, args)
  local holder = holders.granted(view, id)
  if holder then
    holders.reassign(view, holder, args.token, args.info)
    require('tokens').raise(args.token + (args.reserve or 0))
    return 'ok'
  end
end

-- id: "newId oldId". Gives the hold to the new id. Fields: leaseMs, token, info.
-- Replies "ok", "gone", or "conflict owner" if its owner has another hold, which would stay beside it.
function verbs.move(view, ids, args)
  local id, from = records.split(ids)
  local holder = holders.granted(view, id) or holders.granted(view, from)
  if not holder then
    return
  elseif holder.id == from then
    if holders.has_company(view, holder) then
      return 'conflict owner'
    end
    holders.remove(view, holder)
    holder = { id = id, token = args.token, since = holder.since, info = args.info }
    holders.prolong(view, holder, args.leaseMs)
    holders.add(view, holder)
  else
    -- A resend. It writes, so that WAIT has a write to confirm.
    holders.save(view, holder)
  end
  return 'ok'
end

function verbs.release(view, id, args)
  local holder = holders.get(view, id)
  if holder then
    holders.remove(view, holder)
    if args.force then
      -- This makes the holder look at its lease now.
      queue.wake(id .. '!')
    elseif args.keepMs and holder.token ~= '0' then
      -- Under another id and with no owner, so that neither a resend nor a re-entry finds it.
      holder.id, holder.token, holder.expires = id .. '~', '0', context.now() + args.keepMs
      cache.set(view, 'lease:' .. holder.id, args.keepMs)
      holders.add(view, holder)
      -- The next waiter has only heard of the lease, and must learn when this ends instead.
      if ring.first(view, 'queue') then
        queue.wake(ring.first(view, 'queue'))
      end
    end
  elseif queue.get(view, id) then
    queue.leave(view, id)
  end
  queue.advance(view)
  return holder and require('receipt').record(id)
end

return function(key, id, args)
  local verb, view, reply = args.verb, state.open(key, id), nil
  if view then
    reply = (verbs[verb] or require('redlock')[verb])(view, id, args)
    state.close(view)
  elseif verb == 'acquire' then
    reply = redis.call('HEXISTS', key, 'latch') == 1 and 'conflict latch' or 'conflict data'
  end
  return reply or verb == 'release' and require('receipt').replayed(id) or 'gone'
end
