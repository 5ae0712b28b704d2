-- The server's clock, where TIME is refused in scripts: a key's time of expiry, less the time that it has left.
-- It borrows the batch's first key, and leaves it as it was. It needs Redis 7, and is exact to the millisecond.
-- Returns what TIME would.
return function()
  local key = KEYS[1]
  local state = redis.call('PTTL', key)
  -- Asking first makes an older server fail before anything is written.
  redis.call('PEXPIRETIME', key)
  if state == -2 then
    redis.call('SET', key, '', 'PX', 3600000)
  elseif state == -1 then
    redis.call('PEXPIRE', key, 3600000)
  end
  local ms = redis.call('PEXPIRETIME', key) - redis.call('PTTL', key)
  if state < 0 then
    redis.call(state == -2 and 'DEL' or 'PERSIST', key)
  end
  return { string.format('%d', math.floor(ms / 1000)), string.format('%d', ms % 1000 * 1000) }
end
