-- What the operations of one script share: the time, the token counter, the receipt and the wake-ups.
local RECEIPT_MS = '10000'
-- Tokens outlive a lost counter only while they do not run ahead of the clock, so reserving stops here.
local MAX_LEAD_US = 5000

-- quorum    the server is one node of a Redlock
-- describe  report the replicas; with `sentinel`, the server is under Sentinel
-- ledger, receipt, awaited  these keys end KEYS, in this order
-- awaited   the numbers of the client's unanswered batches, of which this is the last; with `note`, store them
local header = cjson.decode(ARGV[2])
local last = #KEYS
local awaited = header.awaited
local awaited_key, receipt_key, ledger_key
if awaited then
  awaited_key, last = KEYS[last], last - 1
end
if header.receipt then
  receipt_key, last = KEYS[last], last - 1
end
if header.ledger then
  ledger_key = KEYS[last]
end

local batch = {
  ledger_key = ledger_key,
  -- The contended locks that this batch has open, by key. What Redis has of them is out of date.
  views = {},
  quorum = header.quorum,
  describe = header.describe,
  sentinel = header.sentinel,
}

-- After a slow or failed batch, a release notes which batches its client still awaits. An older one that is not among
-- them has been answered or given up. If it arrives even so, as a retransmission can, nobody would release its locks.
local noted = awaited_key and redis.call('GET', awaited_key)
local own_number = noted and string.match(awaited, '%d+$')
local is_newest = not noted or tonumber(own_number) >= tonumber(string.match(noted, '%d+$'))
if not is_newest and not string.find(noted, ' ' .. own_number .. ' ', 1, true) then
  batch.is_late = true
end

local now_ms, now_us, counter, counter_text, horizon, done, earlier, wakes

-- tostring keeps only 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end
batch.digits = digits

local function now()
  if not now_ms then
    local time = redis.call('TIME')
    now_us = time[1] * 1000000 + time[2]
    now_ms = math.floor(now_us / 1000)
  end
  return now_ms
end
batch.now = now

-- Issues a token above all earlier ones and sets `reserve` more aside. Returns the token and how many it set aside.
-- On a quorum the client's proposal stands in for the clock, so that the nodes tend to issue the same token.
function batch.issue(request)
  local reserve = tonumber(request.reserve) or 0
  now()
  counter = counter or tonumber(redis.call('HGET', ledger_key, 'token')) or now_us - 1
  local token = math.max(counter + 1, tonumber(request.proposal) or now_us)
  if not batch.quorum and token > now_us + MAX_LEAD_US then
    reserve = 0
  end
  local text = digits(token)
  counter, counter_text = token + reserve, reserve == 0 and text
  return text, reserve
end

function batch.raise(token)
  counter = math.max(counter or tonumber(redis.call('HGET', ledger_key, 'token')) or 0, token)
  counter_text = nil
end

-- Notes how long a lease may last, which tells a quorum how long a node that forgot it must stay out.
function batch.lease(ms)
  if batch.quorum then
    horizon = math.max(horizon or 0, now() + ms)
  end
end

-- A release leaves no trace in the lock, so the receipt tells a resent one from one that came too late.
function batch.record(id)
  done = done or { '' }
  done[#done + 1] = id
  return 'ok'
end

function batch.replayed(id)
  earlier = earlier or receipt_key and redis.call('GET', receipt_key) or ''
  return string.find(earlier, '\n' .. id .. '\n', 1, true) and batch.record(id)
end

-- Ids start with their client's id.
function batch.client_of(id)
  return string.match(id, '^[^:]*')
end

function batch.wake(id)
  wakes = wakes or {}
  local client = batch.client_of(id)
  wakes[client] = wakes[client] and wakes[client] .. ' ' .. id or id
end

-- Tells a holder to look at its lease now. The message is only a hint, so a forged one does no harm.
function batch.alert(id)
  batch.wake(id .. '!')
end

-- Never shortens, because a resent renewal may land after an extension.
-- Always writes, so that WAIT has a write to confirm.
function batch.prolong(key, ms)
  local left = redis.call('PTTL', key)
  redis.call('PEXPIRE', key, left > tonumber(ms) and left or ms)
  batch.lease(ms)
end

-- One holder or waiter, as replies show it. What is unknown is empty.
function batch.entry(id, token, since, remaining, count, info)
  return cjson.encode({ id, token, since, digits(remaining), count or '0', info })
end

function batch.finish()
  if counter then
    redis.call('HSET', ledger_key, 'token', counter_text or digits(counter))
  end
  if horizon and horizon > (tonumber(redis.call('HGET', ledger_key, 'horizon')) or 0) then
    redis.call('HSET', ledger_key, 'horizon', digits(horizon))
  end
  -- None of these may fail the batch: the locks have already changed.
  if done and receipt_key then
    done[#done + 1] = ''
    redis.pcall('SET', receipt_key, table.concat(done, '\n'), 'PX', RECEIPT_MS)
  end
  if awaited and is_newest and header.note then
    redis.pcall('SET', awaited_key, awaited, 'PX', RECEIPT_MS)
  end
  if wakes then
    for client, ids in pairs(wakes) do
      redis.pcall('PUBLISH', ARGV[1] .. ':wake:' .. client, ids)
    end
  end
end

return batch
