-- One server's keys and their expiry. An entry is { type, expires } and what its type needs.
local SWEEP_EVERY = 4096

local keyspace = {}

function keyspace.new(run_id)
  return { run_id = run_id, entries = {}, calls = 0 }
end

-- A key lives through the millisecond in which it expires.
function keyspace.find(db, key)
  local entry = db.entries[key]
  if entry and entry.expires and entry.expires < db.now then
    db.entries[key] = nil
    return nil
  end
  return entry
end

-- In no particular order.
function keyspace.keys(db)
  local keys = {}
  for key in pairs(db.entries) do
    keys[#keys + 1] = keyspace.find(db, key) and key
  end
  return keys
end

-- Time stands still until the next call. Now and then this frees the expired keys that nobody asks for.
function keyspace.set_time(db, now_us)
  db.now_us, db.now, db.calls = now_us, now_us // 1000, db.calls + 1
  if db.calls % SWEEP_EVERY == 0 then
    keyspace.keys(db)
  end
end

return keyspace
