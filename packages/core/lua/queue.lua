-- The waiters of a contended lock, in the order in which they will be served.
--   q:<id>      "rank since info"; on a quorum the rank gives every node the same order
--   c:<client>  "aliveUntil waiters"; one heartbeat keeps all of a client's waiters alive
--   waiting     how many there are
local context, cache, ring, records = require('context'), require('cache'), require('ring'), require('records')
local decode, holders = require('info'), require('holders')

-- Behind an exclusive holder a silent waiter is in nobody's way, so it keeps its place through a long reconnect.
local FORGET_MS = 600000
-- How far one call moves a queue. Those that it wakes move the queue on.
local MAX_STEPS = 128

local queue = {}

function queue.get(view, id)
  local record = cache.get(view, 'q:' .. id)
  return record and records.parse_waiter(id, record)
end

-- Returns until when the id's client counts as alive, and how many waiters it has.
function queue.alive_until(view, id)
  return records.parse_client(cache.get(view, 'c:' .. records.client_of(id)))
end

local function count_waiter(view, id, step, time)
  local known_time, count = queue.alive_until(view, id)
  count = count + step
  cache.set(view, 'c:' .. records.client_of(id), count > 0 and records.format_client(time or known_time, count))
  cache.add(view, 'waiting', step)
end

function queue.heartbeat(view, id, step)
  local time = context.now() + holders.ALIVE_MS
  count_waiter(view, id, step, time)
  holders.keep_key(view, time)
  return time
end

-- Tells the id's client, when the call ends. The message is only a hint, so a forged one does no harm.
function queue.wake(id)
  context.wakeups = context.wakeups or {}
  local wakeups, client = context.wakeups, records.client_of(id)
  wakeups[client] = wakeups[client] and wakeups[client] .. ' ' .. id or id
end

-- Waiting readers stay in one group, which enters as soon as one writer has had its turn.
local function readers_place(view)
  local head = ring.first(view, 'queue')
  local writer_is_next = head and not cache.get(view, 'exclusive') and decode(queue.get(view, head).info).mode == 'w'
  return writer_is_next and head or 'queue'
end

-- Only a quorum's waiters have a rank. `follows` is a waiter or holder that is about to give its turn to this one.
function queue.join(view, id, info, rank, follows)
  local before = rank and require('redlock').ranked_place(view, tonumber(rank), id)
    or follows and (queue.get(view, follows) and follows or holders.get(view, follows) and 'queue')
    or decode(info).mode == 'r' and readers_place(view)
    or ring.previous(view, 'queue')
  ring.insert(view, id, before)
  cache.set(view, 'q:' .. id, records.format_waiter({ rank = rank or '0', since = context.now_text, info = info }))
  queue.heartbeat(view, id, 1)
end

function queue.leave(view, id)
  ring.remove(view, id)
  cache.set(view, 'q:' .. id, false)
  count_waiter(view, id, -1)
end

-- Makes a reservation for each waiter at the front that fits, and wakes it unless it is the caller.
-- A reservation lasts only while its client counts as alive, so the dead of any number cost ALIVE_MS in all.
-- Returns when this is next worth running, if anyone is left waiting.
function queue.advance(view, caller)
  local now = context.now()
  for id in ring.each(view, 'queue') do
    if view.steps == MAX_STEPS then
      return now
    end
    local waiter, alive_until = queue.get(view, id), queue.alive_until(view, id)
    if alive_until > now + holders.ALIVE_MS then
      -- The clock has stepped back.
      alive_until = queue.heartbeat(view, id, 0)
    end
    local dropped_at = cache.get(view, 'exclusive') and alive_until + FORGET_MS or alive_until
    if dropped_at <= now then
      queue.leave(view, id)
    elseif holders.admit(view, decode(waiter.info)) then
      queue.leave(view, id)
      holders.add(view, { id = id, token = '0', since = waiter.since, expires = alive_until, info = waiter.info })
      if id ~= caller then
        queue.wake(id)
      end
    else
      return math.min(dropped_at, holders.next_sweep(view))
    end
    view.steps = view.steps + 1
  end
end

return queue
