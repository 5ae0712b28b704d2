import type { TransferOptions } from '../api.js';
import { parse, schemas } from '../config.js';
import { closed, toLockError } from '../leases/failures.js';
import { type CallOptions } from '../leases/call-options.js';
import { LockConfigError, type LockError, LockLostError } from '../errors.js';
import { KINDS, redissonTarget, type Target } from '../kinds.js';
import type { Keys } from '../store/keys.js';
import type { Reply } from '../store/replies.js';
import { acquireLease } from './acquire.js';
import type { Services, Subject } from './call.js';
import { Hold } from './hold.js';

type Ticket = ReturnType<typeof schemas.ticket.parse>;
type Part = Ticket['parts'][number];

const NESTED =
  'a hold cannot be transferred while its owner holds the lock more than once. End the other holds first.';

/**
 * Moves each of the hold's leases to a new id, which the ticket names. Whatever this process still sends under the old
 * ids, such as a late renewal, then finds nothing.
 */
export async function transfer(
  { leases }: Services,
  { name, kind }: Subject,
  hold: Hold,
  label: string | undefined,
  given: TransferOptions,
): Promise<string> {
  const { leaseMs } = parse(schemas.transfer, given, 'The options, which must give leaseMs,', name);
  const names = hold.members.filter((member) => !member.isGuard);
  const assertTransferable = (): void => {
    hold.assertHeld();
    if (names.some((member) => member.isNested)) throw new LockConfigError(NESTED, { lockName: name });
  };
  assertTransferable();

  // This client's other stripes share its guard, so the ticket gets one of its own.
  const guard = hold.members.find((member) => member.isGuard);
  const options = leases.options(undefined, Infinity, () => true);
  const guards = guard ? [(await acquireLease(leases, guard.target, options, {})) as Hold] : [];
  try {
    assertTransferable();
  } catch (error) {
    guards[0]?.discard();
    throw error;
  }

  const moving = [...names, ...guards];
  const minHoldMs = hold.lease.keepMs;
  for (const { lease } of moving) lease.abandon();
  for (const each of [hold, ...guards]) each.surrender();
  const ticketOptions = leases.options(
    { leaseMs: Math.max(leaseMs, minHoldMs), label, permits: hold.permits },
    0,
  );
  const moves = await Promise.all(
    moving.map(({ lease, token }) => leases.move(lease.request, token, ticketOptions)),
  );

  const failure = moves.find(({ reply }) => reply.type !== 'ok');
  const error = failure && errorOf(name, failure.reply);
  hold.conclude(error);
  if (error) {
    for (const { request } of [...moving.map(({ lease }) => lease), ...moves]) leases.withdraw(request);
    throw error;
  }
  const parts = moves.map(({ request: { target, id } }, index): Part => {
    return [target.kind.name as Part[0], target.name, target.limit ?? 0, id, (moving[index] as Hold).token];
  });
  const lead = names.indexOf(hold);
  const ticket: Ticket = {
    format: 1,
    name,
    multi: kind === 'multi',
    lead,
    parts,
    permits: hold.permits,
    minHoldMs,
    label,
  };
  return Buffer.from(JSON.stringify(ticket)).toString('base64url');
}

/** Moves the ticket's leases to ids of this client. The old ids are then gone, so a ticket works once. */
export async function adopt(
  { leases, ownership, lifecycle, scheduler }: Services,
  keys: Keys,
  text: string,
): Promise<{ hold: Hold; options: CallOptions; subject: Pick<Subject, 'name' | 'kind' | 'targets'> }> {
  const { name, multi, lead, parts, permits, minHoldMs, label } = readTicket(text);
  const options = leases.options({ label, permits, minHoldMs }, 0, ownership.callbackAround());
  if (!lifecycle.admits(options)) throw closed(name);

  const holds: Hold[] = [];
  const take = async ([kind, lockName, limit, id, token]: Part): Promise<void> => {
    const target = targetFor(keys, kind, lockName, limit);
    const sentAt = scheduler.clock.now();
    const { reply, request } = await leases.move({ target, id }, token, options);
    if (reply.type === 'ok') {
      const lease = leases.leaseFor(
        request,
        { type: 'granted', token, reserved: 0, reenteredToken: 0 },
        sentAt,
      );
      holds.push(new Hold(scheduler, target, lease, options).start(options, sentAt));
      return;
    }
    if (reply.type === 'failed') throw toLockError(name, reply);
    const problem =
      'the ticket has been used, has run out, or is for another Redis or prefix. Acquire the lock anew.';
    throw new LockLostError(problem, { lockName: name });
  };
  // The first name settles a race for the ticket, which could otherwise leave each side with half.
  await take(parts[0] as Part);
  const failure = (await Promise.allSettled(parts.slice(1).map(take))).find(
    ({ status }) => status === 'rejected',
  );
  const order = new Map(parts.map(([, lockName], index) => [lockName, index]));
  holds.sort((a, b) => (order.get(a.target.name) as number) - (order.get(b.target.name) as number));
  Hold.tie(holds);
  if (failure?.status === 'rejected') {
    holds[0]?.discard();
    throw failure.reason;
  }
  const hold = holds[lead] as Hold;
  const targets = holds.filter((each) => !each.isGuard).map(({ target }) => target);
  return { hold, options, subject: { name, kind: multi ? 'multi' : hold.target.kind.name, targets } };
}

function readTicket(text: string): Ticket {
  try {
    return schemas.ticket.parse(JSON.parse(Buffer.from(text, 'base64url').toString()));
  } catch {
    throw new LockConfigError('adopt() takes the whole string that hold.transfer() gave.');
  }
}

function targetFor(keys: Keys, kind: Part[0], name: string, limit: number): Target {
  if (kind === 'redisson') return redissonTarget(name, false);
  if (kind === 'simple') return { name, kind: KINDS.simple, key: name, retryMs: 50 };
  return { name, key: keys.lock(name), kind: KINDS[kind], limit: limit || undefined };
}

function errorOf(lockName: string, reply: Reply): LockError {
  if (reply.type !== 'conflict' || reply.user !== 'owner') return toLockError(lockName, reply);
  return new LockConfigError(`${NESTED} This one has been released.`, { lockName });
}
