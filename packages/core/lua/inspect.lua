-- The verbs that describe a name under the prefix. They write nothing.
local context, cache, ring, records = require('context'), require('cache'), require('ring'), require('records')
local decode, holders, queue, state = require('info'), require('holders'), require('queue'), require('state')

-- Holders or waiters in one reply, hash fields in one scan, and entries after which a script starts no other page.
local PAGE, SCAN_FIELDS, MAX_LISTED = 100, 1000, 400

local verbs = {}

local function last_expiry(view, mode)
  local latest, visits = 0, 0
  for id in ring.each(view, 'held') do
    visits = visits + 1
    if visits > PAGE then
      return cache.number(view, 'expires')
    end
    local holder = holders.get(view, id)
    if not holders.is_reservation(holder) and (not mode or decode(holder.info).mode == mode) then
      latest = math.max(latest, holder.expires)
    end
  end
  return latest
end

-- Fields: side ("read" or "write"), to count only those holders. Replies "ok" and the longest remaining lease in ms,
-- or -2 if nobody holds the lock. Among more than PAGE holders it gives the key's expiry, which no lease outlasts.
function verbs.status(key, _, args)
  local view, side = state.open(key, ''), args.side
  if not view or side and not cache.get(view, side == 'write' and 'exclusive' or 'shared') then
    return 'ok -2'
  end
  view.statuses = view.statuses or {}
  view.statuses[args] = view.statuses[args] or last_expiry(view, side and string.sub(side, 1, 1))
  local left = view.statuses[args] - context.now()
  return left > 0 and 'ok ' .. context.digits(left - 1) or 'ok -2'
end

-- Replies "state" and the JSON array [holders, waiters, waiter count, latch count, next cursor].
-- The id is a cursor, empty at first, and a reply without a next cursor is the last.
-- Pages may repeat a holder, but never miss one that holds throughout.
function verbs.inspect(key, cursor)
  if (context.listed or 0) >= MAX_LISTED then
    return 'state [[],[],0,0,"' .. cursor .. '"]'
  end
  local view = state.open(key, '')
  if not view then
    return 'state [[],[],0,' .. context.digits(tonumber(redis.call('HGET', key, 'latch')) or 0) .. ']'
  end
  local held, waiting, count, visits, coming = {}, {}, 0, 0, nil
  local function add_waiter(waiter)
    count = count + 1
    waiting[count] = count <= PAGE and records.entry(waiter.id, '0', waiter.since, 0, '0', waiter.info) or nil
  end
  local function add_holder(holder)
    if holder and holder.expires > context.now() then
      if holders.is_reservation(holder) then
        add_waiter(holder)
      else
        held[#held + 1] = holders.entry(view, holder)
      end
    end
  end

  if cursor == '' then
    for id in ring.each(view, 'held') do
      visits = visits + 1
      if visits > PAGE then
        coming = '0'
        break
      end
      add_holder(holders.get(view, id))
    end
    local unseen = cache.number(view, 'waiting')
    for id in ring.each(view, 'queue') do
      if count >= PAGE or cache.number(view, 'waiting') - unseen >= 10 * PAGE then
        break
      end
      unseen, visits = unseen - 1, visits + 1
      if queue.alive_until(view, id) > context.now() then
        add_waiter(queue.get(view, id))
      end
    end
    count = count + unseen
  else
    -- A place in the ring would be lost when its holder leaves. A scan's cursor is not.
    local scanned, fields = unpack(redis.call('HSCAN', key, cursor, 'MATCH', 'h:*', 'COUNT', SCAN_FIELDS))
    for index = 1, #fields, 2 do
      add_holder(holders.get(view, string.sub(fields[index], 3)))
    end
    count, visits, coming = 0, 2 * PAGE, scanned ~= '0' and scanned
  end
  context.listed = (context.listed or 0) + visits
  local lists = '[' .. table.concat(held, ',') .. '],[' .. table.concat(waiting, ',') .. '],'
  return 'state [' .. lists .. count .. (coming and ',0,"' .. coming .. '"]' or ',0]')
end

return verbs
