-- Redisson's lock: a hash of owner to hold count. Verbs and replies are those of `lock`.
-- Redisson ignores other fields, so each of our holds adds one that makes resends harmless:
--   redlatch:<id>  "token since info"
local context, decode, records, receipt = require('context'), require('info'), require('records'), require('receipt')

local OURS = 'redlatch:'

local redisson = {}

local function parse(record)
  return string.match(record, '^(%d+) (%d+) (.*)$')
end

-- Our holds if there are any, else the foreign holder. Also returns the token of one of ours.
local function entries(key)
  local fields, left = redis.call('HGETALL', key), redis.call('PTTL', key)
  local ours, foreign, held_token = {}, {}, nil
  for index = 1, #fields, 2 do
    local field, value = fields[index], fields[index + 1]
    if string.sub(field, 1, #OURS) == OURS and parse(value) then
      local id, token, since, info = string.sub(field, #OURS + 1), parse(value)
      local count = redis.call('HGET', key, decode(info).owner or id)
      ours[#ours + 1] = records.entry(id, token, since, left, count, info)
      held_token = token
    elseif string.match(value, '^%d+$') then
      foreign[#foreign + 1] = records.entry(field, '', '', left, value, '')
    else
      return nil
    end
  end
  return ours[1] and ours or foreign, held_token
end

-- Fields: leaseMs, info; fenced takes the token from Redisson's counter, which is the second key.
function redisson.acquire(key, id, args, counter_key)
  local owner = decode(args.info).owner or id
  local token
  if redis.call('EXISTS', key) == 1 then
    local record = redis.call('HGET', key, OURS .. id)
    if record then
      context.prolong(key, args.leaseMs)
      return (parse(record))
    end
    local held, held_token = entries(key)
    if not held then
      return 'conflict data'
    elseif redis.call('HEXISTS', key, owner) == 0 then
      local left = redis.call('PTTL', key)
      return 'busy ' .. context.digits(left < 0 and args.leaseMs or left) .. ' 0 ' .. held[1]
    end
    token = held_token
  end
  token = token or args.fenced and context.digits(redis.call('INCR', counter_key))
    or require('tokens').issue(args)
  redis.call('HINCRBY', key, owner, 1)
  redis.call('HSET', key, OURS .. id, token .. ' ' .. context.digits(context.now()) .. ' ' .. args.info)
  context.prolong(key, args.leaseMs)
  return token
end

function redisson.renew(key, id, args)
  if redis.call('HEXISTS', key, OURS .. id) == 0 then
    return 'gone'
  end
  context.prolong(key, args.leaseMs)
  return 'ok'
end

function redisson.move(key, ids, args)
  local id, from = records.split(ids)
  local record = redis.call('HGET', key, OURS .. from)
  if not record then
    return redisson.renew(key, id, { leaseMs = 1 })
  end
  local token, since, info = parse(record)
  local owner = decode(info).owner or from
  if redis.call('HGET', key, owner) ~= '1' then
    return 'conflict owner'
  end
  redis.call('HSET', key, id, '1', OURS .. id, token .. ' ' .. since .. ' ' .. args.info)
  redis.call('HDEL', key, owner, OURS .. from)
  redis.call('PEXPIRE', key, args.leaseMs)
  return 'ok'
end

-- Java listens with SUBSCRIBE or, in a Cluster, with SSUBSCRIBE. Our client may take that Cluster for one server.
-- Returns how many connections heard.
local function announce(channel)
  local heard = tonumber(redis.pcall('PUBLISH', channel, '0')) or 0
  -- Redis 7 brought both the version number and SPUBLISH.
  return math.max(heard, redis.REDIS_VERSION_NUM and tonumber(redis.pcall('SPUBLISH', channel, '0')) or 0)
end

-- Fields: keepMs, channel, force (the number of a forced call).
-- Replies "ok listeners" or "gone".
function redisson.release(key, id, args)
  local forced = args.force
  -- A Java thread takes the lock again under the same name, which a resent force must not touch.
  local mark = forced and id .. ' ' .. forced or id
  if forced and receipt.replayed(mark) then
    return 'ok'
  end
  local record = redis.call('HGET', key, OURS .. id)
  if not record and not (forced and redis.call('HEXISTS', key, id) == 1) then
    return receipt.replayed(id) or 'gone'
  end
  receipt.record(mark)
  if not forced then
    redis.call('HDEL', key, OURS .. id)
    if redis.call('HINCRBY', key, decode((select(3, parse(record)))).owner or id, -1) > 0 then
      return 'ok'
    end
  end
  redis.call('DEL', key)
  if args.keepMs then
    redis.call('HSET', key, id .. '~', '1')
    redis.call('PEXPIRE', key, args.keepMs)
  end
  return 'ok ' .. announce(args.channel)
end

function redisson.status(key)
  return entries(key) and 'ok ' .. context.digits(redis.call('PTTL', key)) or 'conflict data'
end

function redisson.inspect(key)
  local held = entries(key)
  return held and 'state [[' .. table.concat(held, ',') .. '],[],0,0]' or 'conflict data'
end

return redisson
