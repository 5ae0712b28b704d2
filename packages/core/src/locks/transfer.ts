import type { TransferOptions } from '../api.js';
import { parse, schemas } from '../config.js';
import type { Engine } from '../engine/engine.js';
import { closed, toLockError } from '../engine/failures.js';
import { type Terms, toTerms } from '../engine/terms.js';
import { LockConfigError, type LockError, LockLostError } from '../errors.js';
import { KINDS, redissonTarget, type Target } from '../kinds.js';
import type { Reply } from '../store/replies.js';
import { acquireLease } from './acquire.js';
import type { Services, Subject } from './call.js';
import { Hold } from './hold.js';
import { targetOf } from './inspect.js';

type Ticket = ReturnType<typeof schemas.ticket.parse>;
type Part = Ticket['parts'][number];

const NESTED =
  'a hold cannot be transferred while its owner holds the lock more than once. End the other holds first.';

/**
 * Moves each of the hold's leases to a new id, which the ticket names. Whatever this process still sends under the old
 * ids, such as a late renewal, then finds nothing.
 */
export async function transfer(
  { engine }: Services,
  { name, kind }: Subject,
  hold: Hold,
  label: string | undefined,
  options: TransferOptions,
): Promise<string> {
  const { leaseMs } = parse(schemas.transfer, options, 'The options, which must give leaseMs,', name);
  const names = hold.members.filter((member) => !member.isGuard);
  const assertTransferable = (): void => {
    hold.assertHeld();
    if (names.some((member) => member.isNested)) throw new LockConfigError(NESTED, { lockName: name });
  };
  assertTransferable();

  // This client's other stripes share its guard, so the ticket gets one of its own.
  const guard = hold.members.find((member) => member.isGuard);
  const terms = toTerms(engine, undefined, Infinity, engine.watchdogMs, () => true);
  const guards = guard ? [(await acquireLease(engine, guard.target, terms, {})) as Hold] : [];
  try {
    assertTransferable();
  } catch (error) {
    guards[0]?.discard();
    throw error;
  }

  const moving = [...names, ...guards];
  const minHoldMs = Math.max(Math.ceil(hold.lease.keepUntil - engine.clock.now()), 0);
  for (const { lease } of moving) lease.abandon();
  for (const each of [hold, ...guards]) each.surrender();
  const ticketTerms = toTerms(
    engine,
    { leaseMs: Math.max(leaseMs, minHoldMs), label, permits: hold.permits },
    0,
    0,
  );
  const moves = await Promise.all(
    moving.map(({ target, lease, token }) => engine.move(target, lease.claim, token, ticketTerms)),
  );

  const failure = moves.find(({ reply }) => reply.type !== 'ok');
  const error = failure && errorOf(name, failure.reply);
  hold.conclude(error);
  if (error) {
    for (const { claim } of [...moving.map(({ lease }) => lease), ...moves]) engine.withdraw(claim);
    throw error;
  }
  const parts = moves.map(({ claim: { target, id } }, index): Part => {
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
  { engine, ownership }: Services,
  text: string,
): Promise<{ hold: Hold; terms: Terms; subject: Pick<Subject, 'name' | 'kind' | 'targets'> }> {
  const { name, multi, lead, parts, permits, minHoldMs, label } = readTicket(text);
  const terms = toTerms(
    engine,
    { label, permits, minHoldMs },
    0,
    engine.watchdogMs,
    ownership.callbackAround(),
  );
  if (!engine.admits(terms)) throw closed(name);

  const holds: Hold[] = [];
  const take = async ([kind, lockName, limit, id, token]: Part): Promise<void> => {
    const target = targetFor(engine, kind, lockName, limit);
    const { reply, claim, sentAt } = await engine.move(target, { id, votes: undefined }, token, terms);
    if (reply.type === 'ok') {
      holds.push(new Hold(engine, target, engine.resume(claim, token, sentAt), terms).start(terms, sentAt));
      return;
    }
    engine.withdraw(claim);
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
  return { hold, terms, subject: { name, kind: multi ? 'multi' : hold.target.kind.name, targets } };
}

function readTicket(text: string): Ticket {
  try {
    return schemas.ticket.parse(JSON.parse(Buffer.from(text, 'base64url').toString()));
  } catch {
    throw new LockConfigError('adopt() takes the whole string that hold.transfer() gave.');
  }
}

function targetFor(engine: Engine, kind: Part[0], name: string, limit: number): Target {
  if (kind === 'redisson') return redissonTarget(name, false);
  if (kind === 'simple') return { name, kind: KINDS.simple, key: name, retryMs: 50 };
  return { ...targetOf(engine, name), kind: KINDS[kind], limit: limit || undefined };
}

function errorOf(lockName: string, reply: Reply): LockError {
  if (reply.type !== 'conflict' || reply.user !== 'owner') return toLockError(lockName, reply);
  return new LockConfigError(`${NESTED} This one has been released.`, { lockName });
}
