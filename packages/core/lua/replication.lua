-- What a primary knows of its replicas, which tells the client how many must confirm a write.
local context = require('context')

local replication = {}

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text
end

-- Only a majority can mark a replica as failed, so a primary that has been cut off cannot conclude this.
local function cluster_lost_replicas()
  -- Elsewhere the command would be refused, and the server's count of errors would rise.
  local id = string.find(info('cluster') or '', 'cluster_enabled:1') and redis.pcall('CLUSTER', 'MYID')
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
  local noted = context.ledger_key and redis.call('HGET', context.ledger_key, 'replicated')
  if online > 0 and context.ledger_key and noted ~= id then
    redis.pcall('HSET', context.ledger_key, 'replicated', id)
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
function replication.describe()
  local text = info('replication')
  local id = text and string.match(text, 'master_replid:(%w+)')
  if not id then
    return 'hidden'
  end
  local online, prompt = 0, 0
  -- Dragonfly gives no offset between the two.
  for lag in string.gmatch(text, 'state=online,[^\n]-lag=(%d+)') do
    online, prompt = online + 1, prompt + (tonumber(lag) <= 1 and 1 or 0)
  end
  local status = context.header.sentinel and sentinel_status(text, id, online)
    or online > 0 and 'replicated'
    or cluster_lost_replicas() and 'bereft' or 'alone'
  return status .. ' ' .. id .. ' ' .. prompt
end

return replication
