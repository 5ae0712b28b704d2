-- `pairs` and `next` in sorted order. Lua's own order depends on a hash seed that differs between processes.
local RANKS = { number = 1, string = 2, boolean = 3 }

local order = {}

local function precedes(left, right)
  local kind = type(left)
  if kind ~= type(right) then
    return RANKS[kind] < RANKS[type(right)]
  elseif kind == 'boolean' then
    return right and not left
  end
  return left < right
end

function order.keys(map)
  local keys, count, only_strings = {}, 0, true
  for key in next, map do
    if type(key) ~= 'string' then
      only_strings = false
      assert(RANKS[type(key)], 'the simulator cannot order keys that are tables or functions')
    end
    count = count + 1
    keys[count] = key
  end
  if count > 1 then
    table.sort(keys, not only_strings and precedes or nil)
  end
  return keys
end

function order.pairs(map)
  local keys, index = order.keys(map), 0
  return function()
    repeat
      index = index + 1
    until keys[index] == nil or rawget(map, keys[index]) ~= nil
    return keys[index], rawget(map, keys[index])
  end
end

function order.next(map, previous)
  for _, key in ipairs(order.keys(map)) do
    if previous == nil or precedes(previous, key) then
      return key, rawget(map, key)
    end
  end
  return nil
end

return order
