-- The classic lock: a string that holds its holder's id. Verbs and replies are those of `lock`.
local context = require('context')

local simple = {}

local function entry(key, value)
  return require('records').entry(value, '', '', redis.call('PTTL', key), '1', '')
end

function simple.acquire(key, id, args)
  local value = redis.call('GET', key)
  if value == id then
    context.prolong(key, args.leaseMs)
  elseif value then
    local left = redis.call('PTTL', key)
    return 'busy ' .. context.digits(left < 0 and args.leaseMs or left) .. ' 0 ' .. entry(key, value)
  else
    redis.call('SET', key, id, 'NX', 'PX', args.leaseMs)
    context.note_lease(args.leaseMs)
  end
  return '0'
end

function simple.renew(key, id, args)
  if redis.call('GET', key) ~= id then
    return 'gone'
  end
  context.prolong(key, args.leaseMs)
  return 'ok'
end

function simple.move(key, ids, args)
  local id, from = require('records').split(ids)
  local value = redis.call('GET', key)
  if value == id then
    context.prolong(key, 1)
  elseif value == from then
    redis.call('SET', key, id, 'PX', args.leaseMs)
    context.note_lease(args.leaseMs)
  else
    return 'gone'
  end
  return 'ok'
end

function simple.release(key, id, args)
  -- Another library may store the same value again, which a resent force must not touch.
  local mark = args.force and id .. ' ' .. args.force or id
  if mark ~= id and require('receipt').replayed(mark) then
    return 'ok'
  elseif redis.call('GET', key) ~= id then
    return require('receipt').replayed(id) or 'gone'
  end
  redis.call('DEL', key)
  if args.keepMs then
    redis.call('SET', key, '~' .. id, 'PX', args.keepMs)
  end
  return require('receipt').record(mark)
end

function simple.status(key)
  return 'ok ' .. (redis.call('GET', key) and context.digits(redis.call('PTTL', key)) or '-2')
end

function simple.inspect(key)
  local value = redis.call('GET', key)
  return 'state [[' .. (value and entry(key, value) or '') .. '],[],0,0]'
end

return simple
