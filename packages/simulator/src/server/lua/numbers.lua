-- Redis has Lua 5.1, where every number is a double. Here, in 5.4, a whole number is kept as an integer, so that
-- `..` does not print it as 1.0.
--
-- `..` itself cannot be replaced, so two differences remain. It adds ".0" to a float that prints as a whole number,
-- such as 4 / 2. And it keeps every digit of an integer from 1e14 up, where Redis keeps 14.
local format, math_type, tointeger = string.format, math.type, math.tointeger

local EXACT = 1 << 53

local numbers = {}

function numbers.normal(number)
  if number > EXACT or number < -EXACT then
    return number + 0.0
  end
  return tointeger(number) or number
end

-- As tostring prints it.
function numbers.text(number)
  if math_type(number) == 'integer' and number < 1e14 and number > -1e14 then
    return number .. ''
  end
  return format('%.14g', number)
end

-- As redis.call passes it on: with enough digits to read it back.
function numbers.argument(number)
  local whole = tointeger(number + 0.0)
  if whole then
    return whole .. ''
  end
  for digits = 15, 16 do
    local text = format('%.' .. digits .. 'g', number)
    if tonumber(text) == number then
      return text
    end
  end
  return format('%.17g', number)
end

return numbers
