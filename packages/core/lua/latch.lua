-- A count-down latch. It stays for a while at zero, so that a waiter can tell an opened latch from an expired one.
--   latch   the count
--   epoch   the id of the call that made the key
--   round   how often the count has been set since
--   set     the id of the call that last set it
--   d:<id>  the round in which that countDown counted
local context = require('context')

local LINGER_MS = '60000'

local latch = {}

local function verb(run)
  return function(key, id, args)
    local fields = redis.call('HMGET', key, 'latch', 'epoch', 'round', 'set')
    if not fields[1] and redis.call('EXISTS', key) == 1 then
      return 'conflict lock'
    end
    local count, round = tonumber(fields[1]) or 0, tonumber(fields[3]) or 0
    return run(key, id, args, { count = count, epoch = fields[2], round = round, set = fields[4] })
  end
end

-- Fields: count, ttlMs. Replies "ok 1" if it was set, else "ok 0".
latch.set = verb(function(key, id, args, state)
  if state.set == id then
    context.prolong(key, 1)
    return 'ok 1'
  elseif state.count > 0 then
    return 'ok 0'
  end
  local round = state.epoch and state.round + 1 or '1'
  redis.call('HSET', key, 'latch', args.count, 'epoch', state.epoch or id, 'round', round, 'set', id)
  redis.call('PEXPIRE', key, args.ttlMs)
  -- The last round's countDown calls may still be resent.
  local fields = state.epoch and redis.call('HGETALL', key) or {}
  for index = 1, #fields, 2 do
    if string.sub(fields[index], 1, 2) == 'd:' and tonumber(fields[index + 1]) < state.round then
      redis.call('HDEL', key, fields[index])
    end
  end
  return 'ok 1'
end)

-- id: the call's id and the latch's name, so that a batch shares one command. Replies "ok" and the count that is left.
function latch.down(key, id_and_name)
  local id, name = require('records').split(id_and_name)
  local count, round, counted = unpack(redis.call('HMGET', key, 'latch', 'round', 'd:' .. id))
  if not count then
    return redis.call('EXISTS', key) == 1 and 'conflict lock' or 'ok 0'
  elseif counted or count == '0' then
    context.prolong(key, 1)
    return 'ok ' .. count
  end
  -- Either way the first write is one that a full server allows.
  if count == '1' then
    count = '0'
    redis.call('PEXPIRE', key, LINGER_MS)
    redis.pcall('PUBLISH', ARGV[1] .. ':latch:' .. name, '0')
  else
    count = context.digits(count - 1)
    context.prolong(key, 1)
  end
  redis.call('HSET', key, 'latch', count, 'd:' .. id, round)
  return 'ok ' .. count
end

latch.count = verb(function(_, _, _, state)
  return 'ok ' .. context.digits(state.count)
end)

-- id: "epoch round" as `acquire` last told it. Fields: channel.
-- Replies "ok 1" if that round was counting, else "ok 0".
latch.delete = verb(function(key, id, args, state)
  if state.count == 0 or id ~= state.epoch .. ' ' .. state.round then
    return require('receipt').replayed(id) and 'ok 1' or 'ok 0'
  end
  redis.call('DEL', key)
  redis.pcall('PUBLISH', args.channel, '0')
  require('receipt').record(id)
  return 'ok 1'
end)

-- Fields: round, the "epoch round" that the waiter first saw, if any.
-- Replies "ok", "gone" or "busy retryMs 0 epoch round".
latch.acquire = verb(function(key, _, args, state)
  local epoch, round = string.match(args.round or '', '^(%S+) (%d+)$')
  if epoch and epoch ~= state.epoch then
    return 'gone'
  elseif state.count == 0 or epoch and state.round > tonumber(round) then
    return 'ok'
  end
  return string.format('busy %.0f 0 %s %.0f', math.max(redis.call('PTTL', key), 0), state.epoch, state.round)
end)

return latch
