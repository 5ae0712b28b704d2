-- A release leaves no trace in the lock, so a key of the client's tells a resent one from one that came too late.
local context = require('context')

local function record(id)
  context.released = context.released or {}
  context.released[#context.released + 1] = id
  return 'ok'
end

-- Returns "ok" if an earlier run of this batch released the id.
local function replayed(id)
  context.receipt = context.receipt or context.receipt_key and redis.call('GET', context.receipt_key) or ''
  return string.find(context.receipt, '\n' .. id .. '\n', 1, true) and record(id)
end

return { record = record, replayed = replayed }
