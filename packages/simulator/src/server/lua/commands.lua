-- The Redis commands. Each takes the keyspace and its words, and replies as redis.pcall does.
local glob, keyspace, wire = require('glob'), require('keyspace'), require('wire')

local find = keyspace.find

local NOT_INTEGER = { err = 'ERR value is not an integer or out of range' }
local OVERFLOW = { err = 'ERR increment or decrement would overflow' }
local SYNTAX = { err = 'ERR syntax error' }
local WRONG_TYPE = { err = 'WRONGTYPE Operation against a key holding the wrong kind of value' }
local NO_HASH = { values = {}, order = {} }

local specs = {}

local function integer(text)
  local number = (text == '0' or string.find(text, '^%-?[1-9]%d*$')) and tonumber(text)
  return math.type(number) == 'integer' and number
end

local function add(left, right)
  local sum = left + right
  return (sum < left) == (right < 0) and sum
end

local function wrong_arity(name)
  return { err = "ERR wrong number of arguments for '" .. string.lower(name) .. "' command" }
end

local function invalid_expiry(name)
  return { err = "ERR invalid expire time in '" .. string.lower(name) .. "' command" }
end

-- The arity counts the name. A negative one is a minimum.
local function define(name, arity, run)
  specs[name] = { min = math.abs(arity), max = arity < 0 and math.huge or arity, run = run }
end

-- Keys

define('DEL', -2, function(db, words)
  local count = 0
  for index = 2, #words do
    if find(db, words[index]) then
      db.entries[words[index]], count = nil, count + 1
    end
  end
  return count
end)

define('EXISTS', -2, function(db, words)
  local count = 0
  for index = 2, #words do
    count = find(db, words[index]) and count + 1 or count
  end
  return count
end)

define('TYPE', 2, function(db, words)
  local entry = find(db, words[2])
  return { ok = entry and entry.type or 'none' }
end)

define('KEYS', 2, function(db, words)
  local keys = {}
  for _, key in ipairs(keyspace.keys(db)) do
    keys[#keys + 1] = glob(words[2], key) and key or nil
  end
  table.sort(keys)
  return keys
end)

define('FLUSHALL', -1, function(db)
  db.entries = {}
  return { ok = 'OK' }
end)

define('PTTL', 2, function(db, words)
  local entry = find(db, words[2])
  return not entry and -2 or entry.expires and entry.expires - db.now or -1
end)

local function expire(db, words, base)
  local amount = integer(words[3])
  if #words > 3 then
    return { err = 'ERR Unsupported option ' .. words[4] }
  elseif not amount then
    return NOT_INTEGER
  end
  local time, entry = add(base, amount), find(db, words[2])
  if not time then
    return invalid_expiry(words[1])
  elseif not entry then
    return 0
  end
  entry.expires = time
  if time <= db.now then
    db.entries[words[2]] = nil
  end
  return 1
end

define('PEXPIRE', -3, function(db, words)
  return expire(db, words, db.now)
end)

define('PEXPIREAT', -3, function(db, words)
  return expire(db, words, 0)
end)

-- Strings

define('GET', 2, function(db, words)
  local entry = find(db, words[2])
  return entry and (entry.text or WRONG_TYPE) or false
end)

define('SET', -3, function(db, words)
  local index, condition, lifetime, expires = 4, nil, nil, nil
  while words[index] do
    local option = string.upper(words[index])
    if (option == 'NX' or option == 'XX') and (condition or option) == option then
      condition, index = option, index + 1
    elseif option == 'PX' and words[index + 1] then
      lifetime, index = words[index + 1], index + 2
    else
      return SYNTAX
    end
  end
  if lifetime then
    lifetime = integer(lifetime)
    expires = lifetime and lifetime > 0 and add(db.now, lifetime)
    if not expires then
      return lifetime and invalid_expiry('set') or NOT_INTEGER
    end
  end
  if condition == (find(db, words[2]) and 'NX' or 'XX') then
    return false
  end
  db.entries[words[2]] = { type = 'string', text = words[3], expires = expires }
  return { ok = 'OK' }
end)

define('INCR', 2, function(db, words)
  local entry = find(db, words[2]) or { type = 'string', text = '0' }
  if not entry.text then
    return WRONG_TYPE
  end
  local before = integer(entry.text)
  local after = before and add(before, 1)
  if not after then
    return before and OVERFLOW or NOT_INTEGER
  end
  db.entries[words[2]], entry.text = entry, tostring(after)
  return after
end)

-- Hashes. Fields keep the order in which they were added, as they do in a small hash in Redis.

local function on_hash(run)
  return function(db, words)
    local hash = find(db, words[2]) or NO_HASH
    return not hash.values and WRONG_TYPE or run(hash, words, db)
  end
end

-- Stores the pairs from words[3] on, and returns how many fields are new.
local function put(hash, words, db)
  if hash == NO_HASH then
    hash = { type = 'hash', values = {}, order = {}, size = 0, added = 0 }
    db.entries[words[2]] = hash
  end
  local values, new = hash.values, 0
  for index = 3, #words, 2 do
    local field = words[index]
    if not values[field] then
      new = new + 1
      hash.order[field] = hash.added + new
    end
    values[field] = words[index + 1]
  end
  hash.size, hash.added = hash.size + new, hash.added + new
  return new
end

local set_fields = on_hash(put)

define('HSET', -4, function(db, words)
  return #words % 2 == 1 and wrong_arity('hset') or set_fields(db, words)
end)

define('HGET', 3, on_hash(function(hash, words)
  return hash.values[words[3]] or false
end))

define('HEXISTS', 3, on_hash(function(hash, words)
  return hash.values[words[3]] and 1 or 0
end))

define('HMGET', -3, on_hash(function(hash, words)
  local found, values = {}, hash.values
  for index = 3, #words do
    found[index - 2] = values[words[index]] or false
  end
  return found
end))

local function get_all(hash)
  local fields, reply, order = {}, {}, hash.order
  for field in pairs(order) do
    fields[#fields + 1] = field
  end
  table.sort(fields, function(left, right)
    return order[left] < order[right]
  end)
  for index, field in ipairs(fields) do
    reply[2 * index - 1], reply[2 * index] = field, hash.values[field]
  end
  return reply
end

define('HGETALL', 2, on_hash(get_all))

-- Only as `HSCAN key cursor MATCH glob COUNT count`. It gives everything at once, as Redis does for a small hash.
define('HSCAN', 7, on_hash(function(hash, words)
  local all, found = get_all(hash), {}
  for index = 1, #all, 2 do
    if glob(words[5], all[index]) then
      table.move(all, index, index + 1, #found + 1, found)
    end
  end
  return { '0', found }
end))

define('HDEL', -3, on_hash(function(hash, words, db)
  local count = 0
  for index = 3, #words do
    local field = words[index]
    if hash.values[field] then
      hash.values[field], hash.order[field], hash.size, count = nil, nil, hash.size - 1, count + 1
    end
  end
  if hash.size == 0 then
    db.entries[words[2]] = nil
  end
  return count
end))

local increment_field = on_hash(function(hash, words, db)
  local before = integer(hash.values[words[3]] or '0')
  local after = before and add(before, integer(words[4]))
  if not after then
    return before and OVERFLOW or { err = 'ERR hash value is not an integer' }
  end
  put(hash, { 'HSET', words[2], words[3], tostring(after) }, db)
  return after
end)

define('HINCRBY', 4, function(db, words)
  return integer(words[4]) and increment_field(db, words) or NOT_INTEGER
end)

-- The server

define('TIME', 1, function(db)
  return { tostring(db.now_us // 1000000), tostring(db.now_us % 1000000) }
end)

define('PUBLISH', 3, function(_, words)
  return tonumber(wire.ask_host('publish', words[2], words[3])) or 0
end)

define('INFO', -1, function(db, words)
  local sections = {
    server = '# Server\r\nredis_mode:standalone\r\nrun_id:' .. db.run_id .. '\r\n',
    stats = '# Stats\r\ntotal_net_repl_input_bytes:0\r\n',
    replication = '# Replication\r\nrole:master\r\nconnected_slaves:0\r\nmaster_replid:' .. db.run_id
      .. '\r\nmaster_repl_offset:0\r\nsecond_repl_offset:-1\r\nrepl_backlog_active:0\r\n',
  }
  if words[2] then
    return sections[string.lower(words[2])] or ''
  end
  return sections.server .. '\r\n' .. sections.stats .. '\r\n' .. sections.replication
end)

local commands = { integer = integer, NOT_INTEGER = NOT_INTEGER }

function commands.run(db, words, from_script)
  local name, count = words[1] or '', #words
  local spec = specs[name] or specs[string.upper(name)]
  if not spec then
    return {
      err = from_script and 'ERR Unknown Redis command called from script' or "ERR unknown command '" .. name .. "'",
    }
  elseif count < spec.min or count > spec.max then
    return from_script and { err = 'ERR Wrong number of args calling Redis command from script' } or wrong_arity(name)
  end
  return spec.run(db, words)
end

return commands
