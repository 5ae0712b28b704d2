-- The classic lock: a string that holds its holder's id. Verbs and replies are those of `lock`.
local context = require('context')

local simple = {}

local function entry(key, value)
  return require('records').entry(value, '', '', redis.call('PTTL', key), '1', '')
end

function simple.acquire(key, id, request)
  local value = redis.call('GET', key)
  if value == id then
    context.prolong(key, request.leaseMs)
  elseif value then
    local left = redis.call('PTTL', key)
    return 'busy ' .. context.digits(left < 0 and request.leaseMs or left) .. ' 0 ' .. entry(key, value)
  else
    redis.call('SET', key, id, 'NX', 'PX', request.leaseMs)
    context.note_lease(request.leaseMs)
  end
  return '0'
end

function simple.renew(key, id, request)
  if redis.call('GET', key) ~= id then
    return 'gone'
  end
  context.prolong(key, request.leaseMs)
  return 'ok'
end

function simple.move(key, ids, request)
  local id, from = require('records').split(ids)
  local value = redis.call('GET', key)
  if value == id then
    context.prolong(key, 1)
  elseif value == from then
    redis.call('SET', key, id, 'PX', request.leaseMs)
    context.note_lease(request.leaseMs)
  else
    return 'gone'
  end
  return 'ok'
end

function simple.release(key, id, request)
  -- Another library may store the same value again, which a resent force must not touch.
  local mark = request.force and id .. ' ' .. request.force or id
  if mark ~= id and require('receipt').replayed(mark) then
    return 'ok'
  elseif redis.call('GET', key) ~= id then
    return require('receipt').replayed(id) or 'gone'
  end
  redis.call('DEL', key)
  if request.keepMs then
    redis.call('SET', key, '~' .. id, 'PX', request.keepMs)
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
