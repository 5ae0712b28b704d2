-- The patterns of KEYS: * ? [a-c] [^a] and \ before a literal character.
local byte = string.byte

local STAR, QUESTION, OPEN, CLOSE, CARET, DASH, ESCAPE = byte('*?[]^-\\', 1, -1)

-- Returns whether the class that starts at `at` has the character, and where the class ends.
local function in_class(pattern, at, character)
  local negated, found = byte(pattern, at) == CARET, false
  at = negated and at + 1 or at
  while at <= #pattern and byte(pattern, at) ~= CLOSE do
    local first, second, third = byte(pattern, at, at + 2)
    if first == ESCAPE and second then
      found, at = found or second == character, at + 2
    elseif second == DASH and third then
      found, at = found or math.min(first, third) <= character and character <= math.max(first, third), at + 3
    else
      found, at = found or first == character, at + 1
    end
  end
  return found ~= negated, at
end

local function matches(pattern, at, text, from)
  local wanted, character = byte(pattern, at), byte(text, from)
  if wanted == STAR then
    return matches(pattern, at + 1, text, from) or character ~= nil and matches(pattern, at, text, from + 1)
  elseif not wanted or not character then
    return wanted == character
  end
  local found = wanted == QUESTION or wanted == character
  if wanted == OPEN then
    found, at = in_class(pattern, at + 1, character)
  elseif wanted == ESCAPE and at < #pattern then
    found, at = byte(pattern, at + 1) == character, at + 1
  end
  return found and matches(pattern, at + 1, text, from + 1)
end

return function(pattern, text)
  return matches(pattern, 1, text, 1)
end
