-- Runs a batch of operations. Running a batch twice equals running it once.
--
-- KEYS     each operation's key (a fenced Redisson acquire has two), then those that are flagged
-- ARGV     the prefix; the flags; then for each run of equal requests: the request, how many there are, their ids
-- flags    Q one node of a quorum, D describe the replicas, S under Sentinel; L ledger key, R receipt key,
--          A awaited key, followed by the numbers of the client's unanswered batches, of which this is the last;
--          N note those numbers
-- request  "module.verb amount reserve flags info"; on a quorum "proposal/rank" may follow the flags
-- reply    one line about the server, then one line for each operation
local batch = require('batch')
if batch.is_late then
  return { err = 'LATE its client no longer awaits this batch' }
end

local keys, argv, quorum = KEYS, ARGV, batch.quorum
local replies, count = { '' }, 1
local key, argument, last = 1, 3, 1
local key_step = 1
local parsed = {}

local function parse(text)
  local name, verb, amount, reserve, flags, proposal, rank, start =
    string.match(text, '^(%a+)%.(%a+) (%d+) (%d+) (%a*)(%d*)/?(%d*) ()')
  local module = require(name)
  parsed[text] = {
    run = module[verb],
    before = module.before and module.before[verb],
    after = module.after and module.after[verb],
    amount = amount,
    reserve = tonumber(reserve),
    flags = flags,
    proposal = proposal,
    rank = rank,
    info = string.sub(text, start),
    keys = flags == 'c' and 2 or 1,
  }
  return parsed[text]
end

local function serve(request)
  local run = request.run
  while count < last do
    replies[count + 1] = run(keys[key], argv[argument], request, keys[key + 1])
    count, key, argument = count + 1, key + key_step, argument + 1
  end
end

while argv[argument] do
  local request, size = parsed[argv[argument]] or parse(argv[argument]), tonumber(argv[argument + 1])
  argument, last, key_step = argument + 2, count + size, request.keys
  if request.before then
    request.before(key, size)
  end
  -- A failure costs only the operation that it interrupted.
  while count < last do
    local ok, failure = pcall(serve, request)
    if not ok then
      replies[count + 1] = 'error ' .. string.gsub(type(failure) == 'table' and failure.err or failure, '\n', ' ')
      count, key, argument = count + 1, key + key_step, argument + 1
    end
  end
  if request.after then
    request.after()
  end
end

for _, view in pairs(batch.views) do
  require('state').save(view)
end
batch.finish()
if quorum then
  replies[1] = require('server').node_status()
elseif batch.describe then
  replies[1] = require('server').replication()
end
return table.concat(replies, '\n')
