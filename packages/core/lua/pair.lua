-- Splits an id from the text that follows it.
return function(text)
  return string.match(text, '^(%S+) (.*)$')
end
