-- The standard library as a script sees it in Redis. What is missing, such as math.random, fails when it is used.
local numbers, order = require('numbers'), require('order')

local normal, number_text = numbers.normal, numbers.text
local concat, format, math_type, unpack = table.concat, string.format, math.type, table.unpack
local tonumber, type = tonumber, type

local MAX_STACK = 8000

local function pick(library, names)
  local picked = {}
  for name in string.gmatch(names, '%S+') do
    picked[name] = library[name]
  end
  return picked
end

local function number_argument(value)
  return tonumber(value) or error('bad argument (number expected, got ' .. type(value) .. ')', 3)
end

local globals = pick(_G, 'assert error getmetatable ipairs rawequal rawget rawset select setmetatable type xpcall')
globals.string = pick(string, 'byte char find gmatch gsub len lower match rep reverse sub upper')
globals.table = pick(table, 'insert remove sort')
globals.math = pick(math, 'huge pi')
globals.pairs, globals.next = order.pairs, order.next

function globals.tonumber(value, base)
  local number
  if base and base ~= 10 then
    number = tonumber(value, base)
  else
    number = tonumber(value)
  end
  return number and normal(number)
end

function globals.tostring(value)
  return type(value) == 'number' and number_text(value) or tostring(value)
end

function globals.unpack(list, first, last)
  first, last = first or 1, last or #list
  if last - first + 1 >= MAX_STACK then
    error('too many results to unpack', 2)
  end
  return unpack(list, first, last)
end

function globals.table.getn(list)
  return #list
end

function globals.table.concat(list, separator, first, last)
  first, last = first or 1, last or #list
  local texts = list
  for index = first, last do
    if type(list[index]) == 'number' then
      texts = texts == list and table.move(list, first, last, first, {}) or texts
      texts[index] = number_text(list[index])
    end
  end
  return concat(texts, separator, first, last)
end

for name, run in pairs(pick(math, 'abs ceil exp floor log sqrt')) do
  globals.math[name] = function(value)
    return normal(run(number_argument(value)))
  end
end

for name, run in pairs(pick(math, 'fmod max min')) do
  local function fold(left, right, ...)
    if right == nil then
      return normal(number_argument(left))
    end
    return fold(run(number_argument(left), number_argument(right)), ...)
  end
  globals.math[name] = fold
end

-- The conversion letters of each format string.
local conversions = setmetatable({}, {
  __index = function(known, pattern)
    local letters = {}
    for letter in string.gmatch(pattern, '%%[-+ #%d.]*(.)') do
      letters[#letters + 1] = letter ~= '%' and letter or nil
    end
    known[pattern] = letters
    return letters
  end,
})
local WHOLE = { c = true, d = true, i = true, o = true, x = true, X = true }

function globals.string.format(pattern, ...)
  -- The scripts' commonest format. Printing a float is slow in WebAssembly.
  if pattern == '%.0f' and math_type((...)) == 'integer' then
    return numbers.argument((...))
  end
  local values, letters = { ... }, conversions[pattern]
  for index, letter in ipairs(letters) do
    local value = values[index]
    if WHOLE[letter] then
      values[index] = math.modf(number_argument(value))
    elseif letter == 's' and type(value) == 'number' then
      values[index] = number_text(value)
    elseif letter == 's' and type(value) ~= 'string' then
      error('bad argument #' .. index + 1 .. " to 'format' (string expected, got " .. type(value) .. ')', 2)
    end
  end
  return format(pattern, unpack(values, 1, #letters))
end

-- Methods of strings, and arithmetic on them, as in '1.0' + 1.
local strings = getmetatable('')
strings.__index = globals.string
for name, run in pairs(pick(strings, '__add __sub __mul __div __mod __pow __unm')) do
  strings[name] = function(left, right)
    return normal(run(left, right))
  end
end

return globals
