-- A write-back view of one hash: a batch reads each field once, and writes it once.
local context = require('context')

-- `unpack` fails near 8,000 values.
local CHUNK = 2000

local cache = {}

function cache.open(key, fields)
  local view = { key = key, values = {}, changed = {}, steps = 0 }
  local values = redis.call('HMGET', key, unpack(fields))
  for index, field in ipairs(fields) do
    view.values[field] = values[index]
  end
  return view
end

-- Returns false for a missing field.
function cache.get(view, field)
  local value = view.values[field]
  if value == nil then
    value = redis.call('HGET', view.key, field)
    view.values[field] = value
  end
  return value
end

function cache.set(view, field, value)
  view.values[field], view.changed[field] = value or false, true
end

function cache.number(view, field)
  return tonumber(cache.get(view, field)) or 0
end

-- A count of zero is no field.
function cache.add(view, field, amount)
  local total = cache.number(view, field) + amount
  cache.set(view, field, total > 0 and total)
  return total
end

local function send(command, key, words)
  for first = 1, #words, CHUNK do
    redis.call(command, key, unpack(words, first, math.min(first + CHUNK - 1, #words)))
  end
end

function cache.flush(view)
  local written, deleted = {}, {}
  for field in pairs(view.changed) do
    local value = view.values[field]
    if value then
      written[#written + 1] = field
      written[#written + 1] = type(value) == 'number' and context.digits(value) or value
    else
      deleted[#deleted + 1] = field
    end
  end
  -- A full server lets a script go on writing if its first write cannot allocate.
  send('HDEL', view.key, (deleted[1] or not written[1]) and deleted or { '' })
  send('HSET', view.key, written)
end

return cache
