-- cjson.encode and cjson.decode, with the settings that Redis gives them.
local numbers, order = require('numbers'), require('order')

local concat, find, gsub, match, sub = table.concat, string.find, string.gsub, string.match, string.sub

-- A function, because like cjson's own null it is true, is not a table, and becomes nil in a reply.
local function null() end

local UNESCAPED = { b = '\b', f = '\f', n = '\n', r = '\r', t = '\t', ['"'] = '"', ['\\'] = '\\', ['/'] = '/' }
local ESCAPED = { ['\127'] = '\\u007f' }
for code = 0, 31 do
  ESCAPED[string.char(code)] = string.format('\\u%04x', code)
end
for letter, character in pairs(UNESCAPED) do
  ESCAPED[character] = '\\' .. letter
end

local function quote(text)
  return '"' .. gsub(text, '[%c"\\/]', ESCAPED) .. '"'
end

-- Returns 0 for a table that is not an array.
local function array_length(map)
  local length, count = 0, 0
  for key in next, map do
    if math.type(key) ~= 'integer' or key < 1 then
      return 0
    end
    length, count = key > length and key or length, count + 1
  end
  if length > 10 and length > 2 * count then
    error('Cannot serialise table: excessively sparse array', 0)
  end
  return length
end

local function encode(value)
  local kind = type(value)
  if kind == 'string' then
    return quote(value)
  elseif kind == 'number' then
    if value - value ~= 0 then
      error('Cannot serialise number: must not be NaN or Inf', 0)
    end
    return numbers.text(value)
  elseif kind == 'boolean' then
    return tostring(value)
  elseif value == nil or value == null then
    return 'null'
  elseif kind ~= 'table' then
    error('Cannot serialise ' .. kind .. ': type not supported', 0)
  end
  local items, length = {}, array_length(value)
  if length > 0 then
    for index = 1, length do
      items[index] = encode(value[index])
    end
    return '[' .. concat(items, ',') .. ']'
  end
  for index, key in ipairs(order.keys(value)) do
    items[index] = quote(type(key) == 'number' and numbers.text(key) or key) .. ':' .. encode(value[key])
  end
  return '{' .. concat(items, ',') .. '}'
end

local function fail(expected, at)
  error('Expected ' .. expected .. ' but found invalid token at character ' .. at, 0)
end

-- Each reader starts at `at`, and returns its value and the position after it.
local function read_escape(text, at)
  local plain = UNESCAPED[sub(text, at + 1, at + 1)]
  if plain then
    return plain, at + 2
  end
  local high, low = match(text, '^\\u([dD][89abAB]%x%x)\\u([dD][c-fC-F]%x%x)', at)
  if high then
    return utf8.char(0x10000 + (tonumber(high, 16) - 0xD800) * 0x400 + tonumber(low, 16) - 0xDC00), at + 12
  end
  local code = tonumber(match(text, '^\\u(%x%x%x%x)', at) or '', 16)
  if not code or code >= 0xD800 and code <= 0xDFFF then
    fail('value', at)
  end
  return utf8.char(code), at + 6
end

local function read_string(text, at)
  local value = ''
  at = at + 1
  while true do
    local stop = find(text, '["\\]', at) or fail('value', at)
    value = value .. sub(text, at, stop - 1)
    if sub(text, stop, stop) == '"' then
      return value, stop + 1
    end
    local character
    character, at = read_escape(text, stop)
    value = value .. character
  end
end

-- Returns the position of the next character that is not white space, and that character.
local function peek(text, at)
  return match(text, '^[ \t\r\n]*()(.?)', at)
end

local read

local function read_table(text, start, close)
  local map, count = {}, 0
  local at, mark = peek(text, start + 1)
  while mark ~= close do
    if count > 0 then
      at = mark == ',' and at + 1 or fail('comma or end', at)
    end
    count = count + 1
    local key = count
    if close == '}' then
      key, at = read(text, at)
      at = type(key) == 'string' and match(text, '^[ \t\r\n]*:()', at) or fail('key and colon', at)
    end
    map[key], at = read(text, at)
    at, mark = peek(text, at)
  end
  return map, at + 1
end

local WORDS = { ['true'] = true, ['false'] = false, null = null }

function read(text, from)
  local at, mark = peek(text, from)
  if mark == '"' then
    return read_string(text, at)
  elseif mark == '[' or mark == '{' then
    return read_table(text, at, mark == '[' and ']' or '}')
  end
  local word, after = match(text, '^([%w.+-]*)()', at)
  if WORDS[word] ~= nil then
    return WORDS[word], after
  end
  return numbers.normal(tonumber(word) or fail('value', at)), after
end

local function decode(text)
  local value, after = read(text, 1)
  local at, mark = peek(text, after)
  if mark ~= '' then
    fail('the end', at)
  end
  return value
end

return { encode = encode, decode = decode, null = null }
