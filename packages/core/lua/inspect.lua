-- Describes a name under the prefix, and writes nothing.
local batch, hash, ring = require('batch'), require('hash'), require('ring')
local holders, queue, state = require('holders'), require('queue'), require('state')

local MAX_WAITERS = 100

return function(key)
  local held, waiting, count = {}, {}, 0
  local view = state.open(key, '')
  if not view then
    local latch = tonumber(redis.call('HGET', key, 'latch'))
    return 'state [[],[],0,' .. batch.digits(latch or 0) .. ']'
  end

  local function add_waiter(waiter)
    count = count + 1
    if count <= MAX_WAITERS then
      waiting[count] = batch.entry(waiter.id, '0', waiter.since, 0, '0', waiter.info)
    end
  end
  for id in ring.each(view, 'held') do
    local holder = holders.get(view, id)
    if holder.expires > batch.now() then
      if holders.is_kept_place(holder) then
        add_waiter(holder)
      else
        held[#held + 1] = holders.entry(view, holder)
      end
    end
  end
  local unseen = hash.number(view, 'waiting')
  local last = unseen - 10 * MAX_WAITERS
  for id in ring.each(view, 'queue') do
    if count >= MAX_WAITERS or unseen <= last then
      break
    end
    unseen = unseen - 1
    if queue.alive_until(view, id) > batch.now() then
      add_waiter(queue.get(view, id))
    end
  end
  return 'state [[' .. table.concat(held, ',') .. '],[' .. table.concat(waiting, ',') .. '],' .. count + unseen .. ',0]'
end
