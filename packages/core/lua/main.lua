-- Runs a batch of operations. Running a batch twice equals running it once.
--
-- KEYS     each operation's key (a fenced Redisson acquire has two), then those that the header names
-- ARGV     the prefix; the header; then for each run of equal requests: the request, how many there are, their ids
-- header   a JSON object, described in batch.lua
-- request  `module.verb {fields} name=text`. The fields are JSON, with numbers as strings of digits, and each verb
--          lists its own. One last field may follow as raw text, which is how anything from a user travels.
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
  local name, verb, fields, last_name, last_text = string.match(text, '^(%a+)%.(%a+) (%b{}) ?(%a*)=?(.*)')
  local module, request = require(name), cjson.decode(fields)
  request[last_name], request.run = last_text, module[verb]
  request.before, request.after = module.before and module.before[verb], module.after and module.after[verb]
  parsed[text] = request
  return request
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
  argument, last, key_step = argument + 2, count + size, request.fenced and 2 or 1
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
