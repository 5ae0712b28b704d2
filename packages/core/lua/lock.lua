-- The verbs of every lock under the prefix. A lock with one holder and no waiter is served here, in few calls:
--   <mode>:<owner>  1
--   l:<id>          "token since"
--   i               the holder's info
-- and the key's expiry is the lease. Anything more goes to the `contended` module.
local batch = require('batch')

local call, record, views = redis.call, batch.record, batch.views
local lock = { before = {}, after = {} }
local shared_token, shared_stamp, shared_proposal, taken, emptied

local function contended(verb, key, id, request)
  shared_token = nil
  return require('contended')(verb, key, id, request)
end

-- Most runs are of free names alone, which one call can show. Then only a name that repeats can be taken.
function lock.before.acquire(first, size)
  taken = size > 1 and call('EXISTS', unpack(KEYS, first, first + size - 1)) == 0 and {}
end

-- Fields: leaseMs, info, reserve (how many more tokens to set aside), mayReenter, and on a quorum proposal and rank.
-- intent: "try"; "wait" joins the queue if busy; "reenter" only re-enters; "heal" passes the queue.
-- Replies a bare token, "granted token reserved ownersToken", "busy retryMs joined holder", "gone", "deadlock"
-- or "conflict kind".
function lock.acquire(key, id, request)
  if views[key] or (not taken or taken[key]) and call('EXISTS', key) == 1 then
    return contended('acquire', key, id, request)
  elseif request.intent == 'reenter' then
    return 'gone'
  elseif taken then
    taken[key] = true
  end
  -- Tokens need only rise within a name, so the free names of a batch share one.
  local token, stamp, reserved = shared_token, shared_stamp, 0
  if not token or request.reserve or request.proposal ~= shared_proposal then
    token, reserved = batch.issue(request)
    stamp = token .. ' ' .. batch.digits(batch.now())
    shared_token, shared_stamp, shared_proposal = token, stamp, request.proposal
  end
  local info = request.decoded
  if not info then
    info = require('info')(request.info)
    request.decoded = info
    batch.lease(request.leaseMs)
  end
  call('HSET', key, info.mode .. ':' .. (info.owner or id), '1', 'l:' .. id, stamp, 'i', request.info)
  call('PEXPIRE', key, request.leaseMs)
  return (reserved > 0 or not request.reserve) and token or 'granted ' .. token .. ' 0 0'
end

-- Fields: leaseMs. Replies "ok" or "gone".
function lock.renew(key, id, request)
  if views[key] or call('HEXISTS', key, 'l:' .. id) == 0 then
    return contended('renew', key, id, request)
  end
  batch.prolong(key, request.leaseMs)
  return 'ok'
end

-- Ends a hold or a wait. Fields: keepMs (how long the lock stays taken), force (tell the holder).
-- Replies "ok" or "gone".
function lock.release(key, id, request)
  if views[key] or request.keepMs or request.force or call('HDEL', key, 'l:' .. id) == 0 then
    return contended('release', key, id, request)
  end
  emptied = emptied or {}
  emptied[#emptied + 1] = key
  return record(id)
end

function lock.after.release()
  if emptied then
    call('DEL', unpack(emptied))
    emptied = nil
  end
end

-- Gives a hold a new token and info. Fields: token, reserve, info. Replies "ok" or "gone".
function lock.reassign(key, id, request)
  return contended('reassign', key, id, request)
end

-- id: "newId oldId". Gives the hold to the new id. Fields: leaseMs, token, info.
-- Replies "ok", "gone", or "conflict owner" if its owner has another hold, which would stay beside it.
function lock.move(key, ids, request)
  return contended('move', key, ids, request)
end

-- Puts a hold back in the queue. Fields: token (the hold's), rank. Replies "ok" or "gone".
function lock.yield(key, id, request)
  return contended('yield', key, id, request)
end

-- Fields: side ("read" or "write"), to count only those holders.
-- Replies "ok" and the longest remaining lease in ms, or -2 if nobody holds the lock.
function lock.status(key, _, request)
  return require('status')(key, request.side)
end

-- Replies "state" and the JSON array [holders, waiters, waiter count, latch count].
function lock.inspect(key)
  return require('inspect')(key)
end

return lock
