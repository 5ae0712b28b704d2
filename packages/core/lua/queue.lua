-- The waiters of a contended lock, in the order in which they will be served.
--   q:<id>      "rank since info"; on a quorum the rank gives every node the same order
--   c:<client>  "aliveUntil waiters"; one check-in keeps all of a client's waiters alive
--   waiting     how many there are
local batch, hash, ring, decode = require('batch'), require('hash'), require('ring'), require('info')
local holders = require('holders')

local ALIVE_MS = 4000
-- Behind an exclusive holder a silent waiter is in nobody's way, so it keeps its place through a long reconnect.
local FORGET_MS = 600000
local MAX_STEPS = 256

local queue = {}

function queue.get(view, id)
  local record = hash.get(view, 'q:' .. id)
  if record then
    local rank, since, info = string.match(record, '^(%d+) (%d+) (.*)$')
    return { id = id, rank = tonumber(rank), since = since, info = info }
  end
end

function queue.alive_until(view, id)
  local time, count = string.match(hash.get(view, 'c:' .. batch.client_of(id)) or '0 0', '^(%d+) (%d+)$')
  return tonumber(time), tonumber(count)
end

local function count_waiter(view, id, step, time)
  local known_time, count = queue.alive_until(view, id)
  count = count + step
  hash.set(view, 'c:' .. batch.client_of(id), count > 0 and batch.digits(time or known_time) .. ' ' .. count)
  hash.add(view, 'waiting', step)
end

function queue.check_in(view, id, step)
  local time = batch.now() + ALIVE_MS
  count_waiter(view, id, step, time)
  holders.keep_key(view, time)
end

local function precedes(view, other_id, rank, id)
  local other = queue.get(view, other_id).rank
  return other < rank or other == rank and other_id < id
end

-- Walks in from both ends, since newcomers belong near the back and those who yielded near the front.
local function ranked_place(view, rank, id)
  local front, back = 'queue', ring.previous(view, 'queue')
  while back ~= 'queue' and not precedes(view, back, rank, id) do
    local coming = ring.next(view, front)
    if not precedes(view, coming, rank, id) then
      return front
    end
    front, back = coming, ring.previous(view, back)
  end
  return back
end

-- Waiting readers stay in one group, which enters as soon as one writer has had its turn.
local function readers_place(view)
  local head = ring.first(view, 'queue')
  local writer_is_next = head and not hash.get(view, 'exclusive') and decode(queue.get(view, head).info).mode == 'w'
  return writer_is_next and head or 'queue'
end

function queue.join(view, id, info, rank)
  rank = batch.quorum and rank or '0'
  local before = batch.quorum and ranked_place(view, tonumber(rank), id)
    or decode(info).mode == 'r' and readers_place(view)
    or ring.previous(view, 'queue')
  ring.insert(view, id, before)
  hash.set(view, 'q:' .. id, rank .. ' ' .. batch.digits(batch.now()) .. ' ' .. info)
  queue.check_in(view, id, 1)
end

-- A caller that gives up leaves its place to the next of its process, who has another info.
function queue.reassign(view, waiter, info)
  hash.set(view, 'q:' .. waiter.id, batch.digits(waiter.rank) .. ' ' .. waiter.since .. ' ' .. info)
end

function queue.leave(view, id)
  ring.remove(view, id)
  hash.set(view, 'q:' .. id, false)
  count_waiter(view, id, -1)
end

-- Keeps a place for each waiter at the front that fits, and wakes it unless it is the caller.
-- A kept place lasts only while its client counts as alive, so the dead of any number cost ALIVE_MS in all.
-- Returns when this is next worth running, if anyone is left waiting.
function queue.advance(view, caller)
  local now = batch.now()
  for _ = 1, MAX_STEPS do
    local id = ring.first(view, 'queue')
    if not id then
      return
    end
    local waiter, alive_until = queue.get(view, id), queue.alive_until(view, id)
    local dropped_at = hash.get(view, 'exclusive') and alive_until + FORGET_MS or alive_until
    if dropped_at <= now then
      queue.leave(view, id)
    elseif holders.admit(view, decode(waiter.info)) then
      queue.leave(view, id)
      holders.add(view, { id = id, token = '0', since = waiter.since, expires = alive_until, info = waiter.info })
      if id ~= caller then
        batch.wake(id)
      end
    else
      return math.min(dropped_at, holders.next_sweep(view))
    end
  end
  return now
end

return queue
