-- The verbs of every lock under the prefix. A lock with one holder and no waiter is served here, in few calls:
--   <mode>:<owner>  1
--   l:<id>          "token since"
--   i               the holder's info
--   lease           the longest lease that the holder has asked for
-- and the key expires with the lease. Anything more goes to the `contended` module.
local context = require('context')

local call, views, receipt = redis.call, context.views, nil
-- Tokens need only rise within a name, so the free names of a batch share one, and the record that has it.
local token, record, proposal
-- A run is consecutive operations with the same command. These are the names taken so far, in one that found all free.
local run_start, taken

local function contended(key, id, args)
  token = nil
  return require('contended')(key, id, args)
end

local function inspect(key, id, args)
  return require('inspect')[args.verb](key, id, args)
end

-- Fields: leaseMs, info, reserve (how many more tokens to set aside), mayReenter, follows (see queue.join), and on a
-- quorum proposal and rank. intent: "try"; "wait" joins the queue if busy; "reenter" only re-enters; "heal" skips the
-- queue, to restore a Redlock lease on one node.
-- Replies a bare token, "granted token reserved reenteredToken", "busy retryMs joined holder", "gone", "deadlock"
-- or "conflict kind".
local function acquire(key, id, args)
  -- Most runs are of free names alone, which one call can show. Then only a name that repeats can be taken.
  if run_start ~= context.run_start then
    run_start = context.run_start
    taken = context.run_size > 1 and call('EXISTS', unpack(KEYS, run_start, run_start + context.run_size - 1)) == 0
      and {}
  end
  if views[key] or (not taken or taken[key]) and call('EXISTS', key) == 1 then
    return contended(key, id, args)
  elseif args.intent == 'reenter' then
    return 'gone'
  elseif taken then
    taken[key] = true
  end
  local info, lease, reserved = args.decoded, args.leaseMs, 0
  if not token or args.reserve or args.proposal ~= proposal then
    token, reserved = require('tokens').issue(args)
    record, proposal = token .. ' ' .. context.now_text, args.proposal
  end
  if not info then
    info = require('info')(args.info)
    args.decoded = info
    context.note_lease(lease)
  end
  call('HSET', key, info.mode .. ':' .. (info.owner or id), '1', 'l:' .. id, record, 'i', args.info, 'lease', lease)
  call('PEXPIRE', key, lease)
  return (reserved > 0 or not args.reserve) and token or 'granted ' .. token .. ' 0 0'
end

-- Fields: leaseMs. Replies "ok" or "gone".
local function renew(key, id, args)
  local held = not views[key] and call('HMGET', key, 'l:' .. id, 'lease')
  if not held or not held[1] then
    return contended(key, id, args)
  end
  -- At maxmemory Redis refuses HSET only as a script's first write, so the expiry is set first.
  context.prolong(key, args.leaseMs)
  if held[2] and tonumber(held[2]) < tonumber(args.leaseMs) then
    call('HSET', key, 'lease', args.leaseMs)
  end
  return 'ok'
end

-- Ends a hold or a wait. Fields: keepMs (how long the lock stays taken), force (tell the holder).
-- Replies "ok" or "gone".
local function release(key, id, args)
  if views[key] or args.keepMs or args.force or call('HDEL', key, 'l:' .. id) == 0 then
    return contended(key, id, args)
  end
  receipt = receipt or require('receipt')
  local emptied = context.emptied or {}
  context.emptied, emptied[#emptied + 1] = emptied, key
  return receipt.record(id)
end

-- The other verbs are described where they are written: in contended.lua, redlock.lua and inspect.lua.
return {
  acquire = acquire, renew = renew, release = release,
  reassign = contended, move = contended, yield = contended, status = inspect, inspect = inspect,
}
