-- The verbs of `lock` for a name with several holders or any waiter. Mutex, read-write lock and semaphore differ
-- only in which holders may stand together.
local batch, hash, ring, decode = require('batch'), require('hash'), require('ring'), require('info')
local holders, queue, state = require('holders'), require('queue'), require('state')

local verbs = {}

local function grant(view, id, request, holder, owners_token)
  local expires = batch.now() + request.leaseMs
  batch.lease(request.leaseMs)
  local repeated = holder and holder.token ~= '0'
  if holder then
    holder.expires = repeated and math.max(holder.expires, expires) or expires
  end
  if repeated and not batch.quorum then
    -- A resend. What the first run reserved is unknown here, so the caller may use none of it.
    holders.save(view, holder)
    return 'granted ' .. holder.token .. ' 0 0'
  end
  local token, reserved = batch.issue(request)
  -- A quorum's client may not accept the owner's token from this node alone, and then stores the new one.
  local stored = owners_token or token
  if holder then
    holders.reassign(view, holder, stored, request.info)
  else
    local since = batch.digits(batch.now())
    holders.add(view, { id = id, token = stored, since = since, expires = expires, info = request.info })
  end
  return 'granted ' .. token .. ' ' .. reserved .. ' ' .. (owners_token or '0')
end

-- For the holder of a quorum's majority. Waiters lose the places kept for them here, and queue again by their rank.
local function make_room(view, id, info)
  for other in ring.each(view, 'held') do
    if holders.admit(view, info) then
      break
    end
    local holder = holders.get(view, other)
    if holders.is_kept_place(holder) then
      holders.remove(view, holder)
    end
  end
  if queue.get(view, id) then
    queue.leave(view, id)
  end
  return holders.admit(view, info)
end

function verbs.acquire(view, id, request)
  local info = decode(request.info)
  local queued = queue.get(view, id)
  if queued and queued.info ~= request.info then
    queue.reassign(view, queued, request.info)
  end
  -- Any attempt speaks for all of its client's waiters: in a moving queue the one that polls has often left it.
  if select(2, queue.alive_until(view, id)) > 0 then
    queue.check_in(view, id, 0)
  end
  local retry_at = queue.advance(view, id)

  if state.is_empty(view) then
    hash.set(view, 'family', state.family(info))
  elseif hash.get(view, 'family') ~= state.family(info) then
    return 'conflict ' .. hash.get(view, 'family')
  end

  local holder = holders.get(view, id)
  local may_reenter = request.mayReenter or request.intent == 'reenter' or request.intent == 'heal'
  local owners_token = info.owner and may_reenter and hash.get(view, 't:' .. info.owner)
  if holder then
    return grant(view, id, request, holder, holder.token == '0' and owners_token)
  elseif owners_token then
    if info.mode == 'w' and request.intent ~= 'heal' and not hash.get(view, 'w:' .. info.owner) then
      return 'deadlock'
    elseif queued then
      queue.leave(view, id)
    end
    return grant(view, id, request, nil, owners_token)
  elseif request.intent == 'reenter' then
    return 'gone'
  elseif request.intent == 'heal' and make_room(view, id, info) then
    return grant(view, id, request)
  elseif not ring.first(view, 'queue') and holders.admit(view, info) then
    return grant(view, id, request)
  end

  local joined = request.intent == 'wait' and not queued
  if joined then
    queue.join(view, id, request.info, request.rank)
    -- A rank may put the newcomer at the front.
    if batch.quorum then
      retry_at = queue.advance(view, id)
      holder = holders.get(view, id)
      if holder then
        return grant(view, id, request, holder)
      end
    end
  end
  local blocker = ring.first(view, 'held')
  return string.format(
    'busy %.0f %d %s',
    math.max((retry_at or holders.next_sweep(view)) - batch.now(), 0),
    joined and 1 or 0,
    blocker and holders.entry(view, holders.get(view, blocker)) or ''
  )
end

local function granted(view, id)
  local holder = holders.get(view, id)
  return holder and holder.token ~= '0' and holder
end

function verbs.renew(view, id, request)
  local holder = granted(view, id)
  if holder then
    holder.expires = math.max(holder.expires, batch.now() + request.leaseMs)
    holders.save(view, holder)
    batch.lease(request.leaseMs)
    return 'ok'
  end
end

function verbs.reassign(view, id, request)
  local holder = granted(view, id)
  if holder then
    holders.reassign(view, holder, request.token, request.info)
    batch.raise(request.token + (request.reserve or 0))
    return 'ok'
  end
end

function verbs.move(view, ids, request)
  local id, from = require('pair')(ids)
  local holder = granted(view, id) or granted(view, from)
  if not holder then
    return
  elseif holder.id == from then
    if holders.has_company(view, holder) then
      return 'conflict owner'
    end
    holders.remove(view, holder)
    holder.id, holder.token, holder.info = id, request.token, request.info
    holder.expires = batch.now() + request.leaseMs
    holders.add(view, holder)
    batch.lease(request.leaseMs)
  else
    -- A resend. It writes, so that WAIT has a write to confirm.
    holders.save(view, holder)
  end
  return 'ok'
end

-- Every attempt on a quorum gets a new token, so a late yield cannot undo a later attempt.
function verbs.yield(view, id, request)
  local holder = granted(view, id)
  if holder and holder.token == request.token then
    holders.remove(view, holder)
    queue.join(view, id, holder.info, request.rank)
    queue.advance(view, id)
    return 'ok'
  end
end

function verbs.release(view, id, request)
  local holder = holders.get(view, id)
  if holder then
    holders.remove(view, holder)
    if request.force then
      batch.alert(id)
    elseif request.keepMs and holder.token ~= '0' then
      -- Under another id and with no owner, so that neither a resend nor a re-entry finds it.
      holder.id, holder.token, holder.expires = id .. '~', '0', batch.now() + request.keepMs
      holders.add(view, holder)
      -- The next waiter has only heard of the lease, and must learn when this ends instead.
      if ring.first(view, 'queue') then
        batch.wake(ring.first(view, 'queue'))
      end
    end
  elseif queue.get(view, id) then
    queue.leave(view, id)
  end
  queue.advance(view)
  return holder and batch.record(id)
end

return function(verb, key, id, request)
  local view = state.open(key, id)
  local reply
  if view then
    reply = verbs[verb](view, id, request)
    state.close(view)
  elseif verb == 'acquire' then
    reply = redis.call('HEXISTS', key, 'latch') == 1 and 'conflict latch' or 'conflict data'
  end
  return reply or verb == 'release' and batch.replayed(id) or 'gone'
end
