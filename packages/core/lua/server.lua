-- A server's status as a node of a quorum. After a restart it must not vote until forgotten leases have ended.
-- The ledger keeps:
--   identity  "run id/time", fixed when a quorum first finds the ledger empty
--   trusted   from when its votes count
--   horizon   no lease that it granted lasts beyond this time
local context = require('context')

local server = {}

-- Stores the horizon at the end of a call, and returns the first line of its reply:
-- "identity trustedInMs horizonInMs token ageMs"; trustedInMs is -1 until somebody trusts the node.
function server.finish()
  local now = context.now()
  local ledger = redis.call('HMGET', context.ledger_key, 'identity', 'trusted', 'horizon', 'token')
  local identity, trusted, horizon, token = unpack(ledger)
  if context.longest_lease and now + context.longest_lease > (tonumber(horizon) or 0) then
    horizon = context.digits(now + context.longest_lease)
    redis.call('HSET', context.ledger_key, 'horizon', horizon)
  end
  if trusted and trusted ~= '0' and tonumber(trusted) <= now then
    -- Or a clock that steps back would take the node's vote away again.
    redis.pcall('HSET', context.ledger_key, 'trusted', '0')
  end
  if not identity then
    local info = redis.pcall('INFO', 'server')
    local run = type(info) == 'string' and string.match(info, 'run_id:(%w+)')
      or redis.sha1hex(ARGV[5] .. context.time()[2])
    identity = run .. '/' .. context.digits(now)
    redis.call('HSET', context.ledger_key, 'identity', identity)
  end
  return string.format(
    '%s %.0f %.0f %s %.0f',
    identity,
    trusted and math.max(trusted - now, 0) or -1,
    math.max((horizon or 0) - now, (trusted or 0) - now, 0),
    token or '0',
    now - string.match(identity, '%d+$')
  )
end

-- Does nothing: the batch's first line is the answer.
function server.ping()
  return 'ok'
end

-- Lets the node's votes count after `afterMs`, and raises its counter to `token`.
-- `identity` is the one that the caller saw, so that a late call cannot trust a node that has restarted since.
function server.trust(key, _, args)
  local identity, trusted = unpack(redis.call('HMGET', key, 'identity', 'trusted'))
  if identity == args.identity then
    local from = math.min(context.now() + args.afterMs, tonumber(trusted) or math.huge)
    redis.call('HSET', key, 'trusted', context.digits(from))
    require('tokens').raise(tonumber(args.token))
  end
  return 'ok'
end

return server
