-- All that the operations of one script call share. dispatch.lua writes it to Redis at the end. The header's fields:
--   quorum              the server is one node of a Redlock
--   describe, sentinel  report the replicas; the server is under Sentinel
--   ledger, receipt     these keys follow the operations' keys, in this order, and then the key for `awaited`
--   awaited, note       the numbers of the client's unanswered batches, of which this is the last; store them
-- Operations add `counter` (tokens.lua), `released` (receipt.lua), `wakeups` (queue.lua) and `listed` (inspect.lua).
-- For each run of equal commands there are `run_start` in KEYS and `run_size`, and the keys to delete, `emptied`.
local header = cjson.decode(ARGV[2])
local receipt_at = #KEYS - (header.awaited and 1 or 0)

local context = {
  header = header,
  awaited_key = header.awaited and KEYS[#KEYS],
  receipt_key = header.receipt and KEYS[receipt_at],
  ledger_key = header.ledger and KEYS[receipt_at - (header.receipt and 1 or 0)],
  views = {}, -- the contended locks that are open, by key; what Redis has of them is out of date
  run_start = 0,
  run_size = 0,
  now_ms = false,
  counter = false,
}

-- tostring keeps only 14 digits.
function context.digits(number)
  return string.format('%.0f', number)
end

-- Seconds and microseconds, read anew.
function context.time()
  local time = redis.pcall('TIME')
  return time[1] and time or require('expiry_clock')()
end

-- Milliseconds since the epoch, read once for the whole call. It also sets `now_text` and `now_us_text`.
function context.now()
  if not context.now_ms then
    local time = context.time()
    context.now_us_text = time[1] .. string.sub('00000' .. time[2], -6)
    context.now_text = string.sub(context.now_us_text, 1, -4)
    context.now_ms = tonumber(context.now_text)
  end
  return context.now_ms
end

-- The longest lease tells a quorum how long a node that has forgotten it must stay out.
function context.note_lease(ms)
  if header.quorum then
    context.longest_lease = math.max(context.longest_lease or 0, ms)
  end
end

-- Never shortens, because a resent renewal may land after an extension.
-- Always writes, so that WAIT has a write to confirm.
function context.prolong(key, ms)
  local left = redis.call('PTTL', key)
  redis.call('PEXPIRE', key, left > tonumber(ms) and left or ms)
  context.note_lease(ms)
end

return context
