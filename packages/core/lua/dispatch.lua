-- The script's entry point. It runs a batch of operations; running a batch twice equals running it once.
--
-- KEYS     each operation's key (a fenced Redisson acquire has two), then those that the header names
-- ARGV     the prefix; the header (see context.lua); then for each run of equal commands: the command, how many
--          there are, and their ids
-- command  `module.verb {fields} name=text`. The fields are JSON, with numbers as strings of digits, and each verb
--          lists its own. One last field may follow as raw text, which is how anything from a user travels.
-- reply    one line about the server, then one line for each operation
--
-- A verb is a function (key, id, args) of its module, where `args` has the fields. Redis rebuilds every function
-- that a call loads, so the modules that an uncontended call needs are small, and load the others only on use.
local context = require('context')

-- The key lists the batches that the client awaited when it last noted them. Any older one was answered or given up.
-- If it arrives even so, as a retransmission can, nobody would release the locks that it took.
local awaited = context.awaited_key and redis.call('GET', context.awaited_key)
local number = awaited and string.match(context.header.awaited, '%d+$')
local is_newest = not awaited or tonumber(number) >= tonumber(string.match(awaited, '%d+$'))
if not is_newest and not string.find(awaited, ' ' .. number .. ' ', 1, true) then
  return { err = 'LATE its client no longer awaits this batch' }
end

local RECEIPT_MS = '10000'
local keys, argv, header = KEYS, ARGV, context.header
local replies, count, parsed = { '', '' }, 1, {}
local key, argument = 1, 3

local function serve(args, last, key_step)
  local run = args.run
  while count < last do
    replies[count + 1] = run(keys[key], argv[argument], args, keys[key + 1])
    count, key, argument = count + 1, key + key_step, argument + 1
  end
end

while argv[argument] do
  local text, size = argv[argument], tonumber(argv[argument + 1])
  local args = parsed[text]
  if not args then
    local name, verb, fields, text_name, start = string.match(text, '^(%a+)%.(%a+) (%b{}) ?(%a*)=?()')
    args = fields == '{}' and {} or cjson.decode(fields)
    if text_name ~= '' then
      args[text_name] = string.sub(text, start)
    end
    args.verb, args.run, parsed[text] = verb, require(name)[verb], args
  end
  local last, key_step = count + size, args.fenced and 2 or 1
  argument, context.run_start, context.run_size = argument + 2, key, size
  -- A failure costs only the operation that it interrupted.
  while count < last do
    local ok, failure = pcall(serve, args, last, key_step)
    if not ok then
      local message = string.gsub(type(failure) == 'table' and failure.err or failure, '\n', ' ')
      -- A demoted primary has written nothing. Only an error makes the client leave its connection.
      if string.find(message, 'READONLY', 1, true) then
        return { err = 'READONLY this server is a replica' }
      end
      replies[count + 1] = 'error ' .. message
      count, key, argument = count + 1, key + key_step, argument + 1
    end
  end
  if context.emptied then
    redis.call('DEL', unpack(context.emptied))
    context.emptied = nil
  end
end

if next(context.views) then
  require('state').save_all()
end
if context.counter then
  redis.call('HSET', context.ledger_key, 'token', context.counter_text or context.digits(context.counter))
end
if header.quorum then
  replies[1] = require('server').finish()
elseif header.describe then
  replies[1] = require('replication').describe()
end
-- None of these may fail the batch: the locks have already changed.
if context.released and context.receipt_key then
  redis.pcall('SET', context.receipt_key, '\n' .. table.concat(context.released, '\n') .. '\n', 'PX', RECEIPT_MS)
end
if header.note and is_newest then
  redis.pcall('SET', context.awaited_key, header.awaited, 'PX', RECEIPT_MS)
end
if context.wakeups then
  for client, ids in pairs(context.wakeups) do
    redis.pcall('PUBLISH', argv[1] .. ':wake:' .. client, ids)
  end
end
return table.concat(replies, '\n')
