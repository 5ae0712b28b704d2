-- A fencing token is the time in microseconds, or one more than the ledger's counter if that is higher.
local context = require('context')

-- Tokens outlive a lost counter only while they do not run ahead of the clock, so reserving stops here.
local MAX_LEAD_US = 5000

local tokens = {}

-- Issues a token above all earlier ones and sets `args.reserve` more aside. Returns it and how many it set aside.
-- On a quorum the client's proposal stands in for the clock, so that the nodes tend to issue the same token.
function tokens.issue(args)
  context.now()
  local now_us, reserve = tonumber(context.now_us_text), tonumber(args.reserve) or 0
  local counter = context.counter or tonumber(redis.call('HGET', context.ledger_key, 'token')) or now_us - 1
  local token = math.max(counter + 1, tonumber(args.proposal) or now_us)
  if token > now_us + MAX_LEAD_US and not context.header.quorum then
    reserve = 0
  end
  local text = token == now_us and context.now_us_text or context.digits(token)
  context.counter, context.counter_text = token + reserve, reserve == 0 and text
  return text, reserve
end

-- Makes sure that no token up to `token` is issued again.
function tokens.raise(token)
  local counter = context.counter or tonumber(redis.call('HGET', context.ledger_key, 'token')) or 0
  context.counter, context.counter_text = math.max(counter, token), nil
end

return tokens
