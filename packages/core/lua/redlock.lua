-- What a contended lock does only on a node of a quorum. All nodes order their waiters by the rank that clients give.
local ring, holders, queue = require('ring'), require('holders'), require('queue')

local redlock = {}

local function precedes(view, other_id, rank, id)
  local other = tonumber(queue.get(view, other_id).rank)
  return other < rank or other == rank and other_id < id
end

-- Returns the id to queue behind. Walks in from both ends: newcomers belong near the back, yielders near the front.
function redlock.ranked_place(view, rank, id)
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

-- For the holder of the majority. Waiters lose the places kept for them here, and queue again by their rank.
function redlock.make_room(view, id, info)
  for other in ring.each(view, 'held') do
    if holders.admit(view, info) then
      break
    end
    local holder = holders.get(view, other)
    if holders.is_reservation(holder) then
      holders.remove(view, holder)
    end
  end
  if queue.get(view, id) then
    queue.leave(view, id)
  end
  return holders.admit(view, info)
end

-- Puts a hold that missed the majority back in the queue. Fields: token (the hold's), rank. Replies "ok" or "gone".
-- A client yields only a token that the hold cannot get again, so a late yield cannot undo a later attempt.
function redlock.yield(view, id, args)
  local holder = holders.granted(view, id)
  if holder and holder.token == args.token then
    holders.remove(view, holder)
    queue.join(view, id, holder.info, args.rank)
    queue.advance(view, id)
    return 'ok'
  end
end

return redlock
