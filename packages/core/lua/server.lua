-- What a server says of itself: its replicas, and its status in a quorum, which the ledger keeps:
--   identity  "run id/time", fixed when a quorum first finds the ledger empty
--   trusted   from when its votes count
--   horizon   no lease that it granted lasts beyond this time
local batch = require('batch')

local server = {}

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text
end

-- Only a majority can mark a replica as failed, so a primary that has been cut off cannot conclude this.
local function cluster_lost_replicas()
  local id = redis.pcall('CLUSTER', 'MYID')
  local replicas = type(id) == 'string' and redis.pcall('CLUSTER', 'REPLICAS', id)
  if not replicas or replicas.err then
    return false
  end
  for _, line in ipairs(replicas) do
    if not string.find(line, ',fail[, ]') then
      return false
    end
  end
  return true
end

-- A restart from a snapshot leaves the same mark as a promotion, but has received nothing as a replica.
local function was_promoted(text)
  return not string.find(text, 'second_repl_offset:%-1')
    and not string.find(info('stats') or '', 'total_net_repl_input_bytes:0%s')
end

-- Sentinel goes on naming a replaced primary for a moment, so a new client must learn from the server that it had
-- replicas. A backlog or the ledger shows that, unless they date from before its promotion.
local function sentinel_status(text, id, online)
  local noted = batch.ledger_key and redis.call('HGET', batch.ledger_key, 'replicated')
  if online > 0 and batch.ledger_key and noted ~= id then
    redis.pcall('HSET', batch.ledger_key, 'replicated', id)
  end
  if online > 0 or noted == id then
    return 'replicated'
  elseif was_promoted(text) then
    return 'promoted'
  end
  return (noted or string.find(text, 'repl_backlog_active:1')) and 'replicated' or 'alone'
end

-- Replies "status replicationId promptReplicas", or "hidden" if INFO is refused.
-- The status is "replicated", "alone", "promoted" (by Sentinel, and alone since), or "bereft" where a Cluster agrees
-- that its replicas are gone.
function server.replication()
  local text = info('replication')
  local id = text and string.match(text, 'master_replid:(%w+)')
  if not id then
    return 'hidden'
  end
  local online, prompt = 0, 0
  for lag in string.gmatch(text, 'state=online,offset=%d+,lag=(%d+)') do
    online, prompt = online + 1, prompt + (tonumber(lag) <= 1 and 1 or 0)
  end
  local status = batch.sentinel and sentinel_status(text, id, online)
    or online > 0 and 'replicated'
    or cluster_lost_replicas() and 'bereft' or 'alone'
  return status .. ' ' .. id .. ' ' .. prompt
end

-- Replies "identity trustedInMs horizonInMs token ageMs"; trustedInMs is -1 until somebody trusts the node.
function server.node_status()
  if not batch.ledger_key then
    return ''
  end
  local now = batch.now()
  local ledger = redis.call('HMGET', batch.ledger_key, 'identity', 'trusted', 'horizon', 'token')
  local identity, trusted, horizon, token = unpack(ledger)
  if not identity then
    local run = string.match(info('server') or '', 'run_id:(%w+)') or redis.sha1hex(ARGV[5] .. redis.call('TIME')[2])
    identity = run .. '/' .. batch.digits(now)
    redis.call('HSET', batch.ledger_key, 'identity', identity)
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
function server.trust(key, _, request)
  local identity, trusted = unpack(redis.call('HMGET', key, 'identity', 'trusted'))
  if identity == request.identity then
    local from = math.min(batch.now() + request.afterMs, tonumber(trusted) or math.huge)
    redis.call('HSET', key, 'trusted', batch.digits(from))
    batch.raise(tonumber(request.token))
  end
  return 'ok'
end

return server
