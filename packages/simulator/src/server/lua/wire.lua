-- How words come in from JavaScript and replies go out. wire.ts is the other end.
local pack, unpack = string.pack, string.unpack

local wire = {}

function wire.words(bytes)
  local words, count, at, size = {}, 0, 1, #bytes
  while at <= size do
    count = count + 1
    words[count], at = unpack('<s4', bytes, at)
  end
  return words
end

local function text(tag, value)
  return pack('<c1d', tag, #value) .. value
end

-- Converts a value as Redis converts what a script returns.
function wire.reply(value)
  local kind = type(value)
  if kind == 'string' then
    return text('$', value)
  elseif kind == 'number' then
    return pack('<c1d', ':', value < 0 and math.ceil(value) or math.floor(value))
  elseif value == true then
    return wire.reply(1)
  elseif kind ~= 'table' then
    return '_'
  elseif type(value.err) == 'string' then
    return text('-', (string.gsub(value.err, '[\r\n]', ' ')))
  elseif type(value.ok) == 'string' then
    return text('$', value.ok)
  end
  local items = {}
  for index, item in ipairs(value) do
    items[index] = wire.reply(item)
  end
  return pack('<c1d', '*', #items) .. table.concat(items)
end

function wire.ask_host(...)
  return call_host(wire.reply({ ... }))
end

return wire
