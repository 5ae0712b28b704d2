-- The text of the values that pack several things. docs/stored-format.md says where each is stored.
-- Tokens and `since` stay strings, since they are only copied and compared.
local match, format = string.match, string.format

return {
  -- lock.lua writes this one itself, so that an uncontended call need not load this module.
  parse_lone = function(id, text)
    local token, since = match(text, '^(%d+) (%d+)$')
    return { id = id, token = token, since = since }
  end,

  format_holder = function(holder)
    return format('%s %s %.0f ', holder.token, holder.since, holder.expires) .. holder.info
  end,
  parse_holder = function(id, text)
    local token, since, expires, info = match(text, '^(%d+) (%d+) (%d+) (.*)$')
    return { id = id, token = token, since = since, expires = tonumber(expires), info = info }
  end,

  format_waiter = function(waiter)
    return waiter.rank .. ' ' .. waiter.since .. ' ' .. waiter.info
  end,
  parse_waiter = function(id, text)
    local rank, since, info = match(text, '^(%d+) (%d+) (.*)$')
    return { id = id, rank = rank, since = since, info = info }
  end,

  format_client = function(alive_until, waiters)
    return format('%.0f %d', alive_until, waiters)
  end,
  parse_client = function(text)
    local alive_until, waiters = match(text or '0 0', '^(%d+) (%d+)$')
    return tonumber(alive_until), tonumber(waiters)
  end,

  -- Ids start with their client's id.
  client_of = function(id)
    return match(id, '^[^:]*')
  end,
  -- Splits an id from the text that follows it.
  split = function(text)
    return match(text, '^(%S+) (.*)$')
  end,
  -- One holder or waiter, as replies show it. What is unknown is empty.
  entry = function(id, token, since, remaining, count, info)
    return cjson.encode({ id, token, since, format('%.0f', remaining), count or '0', info })
  end,
}
