-- Runs a batch of operations. Running a batch twice equals running it once.
--
-- KEYS   each operation's key (a fenced Redisson acquire has two), then the ledger and the receipt if flagged
-- ARGV   the prefix; the flags; then for each operation its request, its id and, on a quorum, its ballot
-- flags  L ledger key, R receipt key, Q one node of a quorum, D describe the replicas, S under Sentinel
-- request  "module.verb amount reserve flags info"; equal requests are parsed once
-- reply  one line about the server, then one line for each operation
local batch = require('batch')

local parsed = {}
local function parse(text)
  local module, verb, amount, reserve, flags, info = string.match(text, '^(%a+)%.(%a+) (%d+) (%d+) (%a*) (.*)$')
  local request = {
    run = require(module)[verb],
    amount = amount,
    reserve = tonumber(reserve),
    flags = flags,
    info = info,
    keys = string.find(flags, 'c', 1, true) and 2 or 1,
  }
  parsed[text] = request
  return request
end

local replies, count, position = { '' }, 1, 1
for index = 3, #ARGV, batch.quorum and 3 or 2 do
  local request = parsed[ARGV[index]] or parse(ARGV[index])
  batch.ballot = batch.quorum and ARGV[index + 2]
  local ok, reply = pcall(request.run, KEYS[position], ARGV[index + 1], request, KEYS[position + 1])
  if not ok then
    batch.locks = nil
    reply = 'error ' .. string.gsub(type(reply) == 'table' and reply.err or tostring(reply), '\n', ' ')
  end
  count = count + 1
  replies[count] = reply
  position = position + request.keys
end

batch.finish()
if batch.quorum then
  replies[1] = require('server').standing()
elseif batch.describe then
  replies[1] = require('server').replication()
end
return table.concat(replies, '\n')
