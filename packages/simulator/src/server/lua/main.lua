-- Serves the requests of vm.ts.
local commands, keyspace, script, wire = require('commands'), require('keyspace'), require('script'), require('wire')

-- Nearly all that a script allocates is garbage, so collect less often.
collectgarbage('incremental', 400)

local keyspaces, requests = {}, {}

function requests.open(words)
  keyspaces[words[2]] = keyspace.new(words[3])
end

function requests.close(words)
  keyspaces[words[2]] = nil
end

function requests.compile(words)
  return script.compile(words[2], words[3])
end

function requests.execute(words)
  local db, sha = keyspaces[words[2]], words[4]
  keyspace.set_time(db, tonumber(words[3]))
  if sha == '' then
    return commands.run(db, table.move(words, 5, #words, 1, {}))
  end
  local key_count = commands.integer(words[5])
  if not key_count then
    return commands.NOT_INTEGER
  elseif key_count < 0 then
    return { err = "ERR Number of keys can't be negative" }
  elseif key_count > #words - 5 then
    return { err = "ERR Number of keys can't be greater than number of args" }
  end
  local last_key = 5 + key_count
  return script.run(db, sha, table.move(words, 6, last_key, 1, {}), table.move(words, last_key + 1, #words, 1, {}))
end

return function(bytes)
  local words = wire.words(bytes)
  return wire.reply(requests[words[1]](words))
end
