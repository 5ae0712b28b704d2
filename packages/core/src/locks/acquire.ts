import { usable } from '../runtime/clock.js';
import type { Leases, Requester } from '../leases/leases.js';
import { StillBusy, upgrade } from '../leases/failures.js';
import type { Lease } from '../leases/lease.js';
import { type CallOptions } from '../leases/call-options.js';
import type { Target } from '../kinds.js';
import type { BranchMutex } from '../ownership/branch-mutex.js';
import type { Placement } from '../ownership/ownership.js';
import { decide } from '../ownership/reentry.js';
import type { Lifecycle } from '../leases/lifecycle.js';
import type { Call, Outcome, Services, Subject } from './call.js';
import { Hold } from './hold.js';

const NOBODY: Requester = {};

/** A lock of any kind on one name. */
export class SingleName implements Subject {
  readonly targets: readonly [Target];

  constructor(target: Target) {
    this.targets = [target];
  }

  get name(): string {
    return this.targets[0].name;
  }

  get kind(): Subject['kind'] {
    return this.targets[0].kind.name;
  }

  acquire(services: Services, call: Call): Promise<Outcome> {
    return acquireName(services, this.targets[0], call);
  }
}

/** Takes one name. `anonymous` is for whom it asks Redis if the caller has no owner and re-enters nothing. */
export function acquireName(
  services: Services,
  target: Target,
  call: Call,
  anonymous = NOBODY,
): Promise<Outcome> {
  const { caller } = call;
  return caller.owner || caller.enclosing(target)
    ? acquireAsKnown(services, target, call)
    : acquireLease(services.leases, target, call.options, anonymous);
}

/** Asks Redis for a lease of the call's own. `parent` is the caller's hold that it goes under. */
export function acquireLease(
  leases: Leases,
  target: Target,
  options: CallOptions,
  requester: Requester,
  parent?: Hold,
  ownerId?: string,
): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const granted = (lease: Lease): void => {
      // Another process may have unlocked the parent, and then this is a new hold with a new token.
      const anew = parent && !requester.holds && lease.token !== parent.token;
      if (anew) parent.lease.verify();
      resolve(
        new Hold(leases.scheduler, target, lease, options, anew ? undefined : parent, ownerId).start(
          options,
          lease.sentAt,
        ),
      );
    };
    leases.acquire(target, options, requester, { granted, busy: resolve, failed: reject });
  });
}

/** A further hold on the lease of a striped lock's guard. It takes no turns, and is renewed until it is unlocked. */
export function shareOf(leases: Leases, guard: Hold): Hold {
  return new Hold(leases.scheduler, guard.target, guard.lease, leases.options(undefined, 0));
}

/** Re-enters `parent` because the user says so. */
export function reenterName(services: Services, parent: Hold, call: Call): Promise<Outcome> {
  if (parent.isGuard) return Promise.resolve(shareOf(services.leases, parent));
  // From inside a branch of that hold, waiting for a turn would be waiting for that branch.
  const enclosing = call.caller.enclosing(parent.target);
  const host =
    enclosing?.ownerId === parent.ownerId && enclosing.target.kind === parent.target.kind
      ? enclosing
      : parent;
  const placement = { owner: services.ownership.ownerOf(host), enclosing: host };
  return host.target.kind.name === 'read'
    ? nest(services, host.target, call, host, placement)
    : nestInTurn(services, host.target, call, host, host, placement);
}

/** Puts a call's options in force on a hold whose lease is there already. If it rejects, the hold has ended. */
export async function begin(leases: Leases, hold: Hold, options: CallOptions): Promise<Hold> {
  const time = leases.scheduler.clock.now();
  const neededMs = Math.max(options.renews ? 0 : options.leaseMs, options.minHoldMs);
  try {
    options.signal?.throwIfAborted();
    if (neededMs > 0 && hold.lease.validUntil < time + usable(neededMs))
      await leases.awaitRedis(hold.target, options, hold.extend(neededMs));
    hold.assertHeld();
    return hold.start(options, time);
  } catch (error) {
    hold.discard();
    throw error;
  }
}

/** For a caller that has an owner, or is inside a `withLock` on this lock. */
async function acquireAsKnown(services: Services, target: Target, call: Call): Promise<Outcome> {
  const { owner } = call.caller;
  const { kind } = target;
  if (!owner || call.manual || kind.family === undefined) return carryOut(services, target, call);
  if (kind.shared) {
    owner.countReader(target, 1);
    return carryOut(services, target, call).finally(() => owner.countReader(target, -1));
  }
  if (services.ownership.holdings(call.caller, target).enclosingInMode)
    return carryOut(services, target, call);

  // Redis lets one owner in any number of times, so its outermost branches take turns here.
  const shared = owner.joinMutex(target);
  const turn = await takeTurn(services.lifecycle, target, call.options, shared, false).finally(() =>
    shared.leave(),
  );
  if (turn instanceof StillBusy) return turn;
  let outcome: Outcome | undefined;
  try {
    return (outcome = await carryOut(services, target, call));
  } finally {
    if (outcome instanceof Hold && !outcome.ended)
      services.ownership.mutexOf(outcome).onIdle(() => turn.leave());
    else turn.leave();
  }
}

async function carryOut(services: Services, target: Target, call: Call): Promise<Outcome> {
  const { leases, ownership } = services;
  const { options, manual, caller } = call;
  const { owner } = caller;
  const holdings = ownership.holdings(caller, target);
  const placement = { owner, enclosing: holdings.enclosing };
  const decision = decide(target.kind, manual, holdings);
  if (decision.action !== 'acquire') decision.parent.assertHeld();

  switch (decision.action) {
    case 'nest':
      return nest(services, target, call, decision.parent, placement);
    case 'nest-in-turn':
      return nestInTurn(services, target, call, decision.parent, decision.among, placement);
    case 'deadlock':
      throw upgrade(target.name);
    case 'read-under': {
      const { parent } = decision;
      const requester = { owner: parent.lease.owner, holds: true };
      return place(
        services,
        call,
        await acquireLease(leases, target, options, requester, parent, owner?.id),
        placement,
      );
    }
    case 'acquire': {
      // Under one owner, Redis would let a reading branch in beside a writing one.
      const apart =
        !manual &&
        target.kind.family === 'read-write' &&
        (!owner?.portable || owner.isUsingOtherSide(target));
      const requester = {
        owner: apart ? undefined : owner?.id,
        mayHold: owner?.portable && target.kind.family !== undefined && target.kind.stores === 'info',
      };
      return place(
        services,
        call,
        await acquireLease(leases, target, options, requester, undefined, owner?.id),
        placement,
      );
    }
  }
}

async function nest(
  services: Services,
  target: Target,
  call: Call,
  parent: Hold,
  placement: Placement<Hold>,
): Promise<Outcome> {
  parent.assertHeld();
  // With no turn of its own, it shares its parent's.
  const mutex = target.kind.shared ? undefined : services.ownership.mutexOf(parent).join();
  return placeInTurn(services, call, placement, mutex, () =>
    enter(services.leases, target, call, parent, placement),
  );
}

async function nestInTurn(
  services: Services,
  target: Target,
  call: Call,
  parent: Hold,
  among: Hold,
  placement: Placement<Hold>,
): Promise<Outcome> {
  const { leases, ownership } = services;
  const { options } = call;
  parent.assertHeld();
  // Taken before the wait, so that the lock outlasts the parent if this branch does.
  const waiting = new Hold(leases.scheduler, target, parent.lease, options, parent, placement.owner?.id);
  let outcome: Outcome | undefined;
  try {
    const turn = await takeTurn(
      services.lifecycle,
      target,
      options,
      ownership.mutexOf(among.ended ? parent : among),
      true,
    );
    if (turn instanceof StillBusy) return turn;
    return (outcome = await placeInTurn(services, call, placement, turn, () =>
      enter(leases, target, call, parent, placement, waiting),
    ));
  } finally {
    if (outcome !== waiting) waiting.discard();
  }
}

/** Makes the re-entry itself, which needs Redis only where another process must know of it or may have ended the parent. */
async function enter(
  leases: Leases,
  target: Target,
  { options, manual }: Call,
  parent: Hold,
  { owner, enclosing }: Placement<Hold>,
  waiting?: Hold,
): Promise<Outcome> {
  const isInsideCallback = !manual && enclosing?.lease === parent.lease;
  if (owner?.portable && !isInsideCallback && parent.lease.owner === owner.id) {
    if (target.kind.stores === 'info') {
      parent.lease.revealOwner();
      return acquireLease(leases, target, options, { owner: owner.id, mayHold: true }, parent);
    }
    await leases.awaitRedis(target, options, parent.verify());
    if (!(waiting ?? parent).isHeld()) return acquireLease(leases, target, options, { owner: owner.id });
  }
  return begin(
    leases,
    waiting ?? new Hold(leases.scheduler, target, parent.lease, options, parent, owner?.id),
    options,
  );
}

function takeTurn(
  lifecycle: Lifecycle,
  { name }: Target,
  options: CallOptions,
  mutex: BranchMutex,
  nested: boolean,
): Promise<BranchMutex | StillBusy> {
  if (!mutex.isTaken) return mutex.take();
  if (options.once) return Promise.resolve(new StillBusy());
  return lifecycle.wait({
    options,
    promise: mutex.take(),
    // A nested call is part of a running callback, which `close()` lets finish.
    closable: nested ? undefined : name,
    discard: (turn) => turn.leave(),
  });
}

/** Gives `mutex` to the hold that `acquire` makes, or leaves it if it makes none. */
async function placeInTurn(
  services: Services,
  call: Call,
  placement: Placement<Hold>,
  mutex: BranchMutex | undefined,
  acquire: () => Promise<Outcome>,
): Promise<Outcome> {
  try {
    const outcome = await acquire();
    const held = outcome instanceof Hold && !outcome.ended;
    return place(services, call, outcome, { ...placement, mutex: held ? mutex?.join() : undefined });
  } finally {
    mutex?.leave();
  }
}

function place(
  { ownership }: Services,
  { manual }: Call,
  outcome: Outcome,
  placement: Placement<Hold>,
): Outcome {
  if (outcome instanceof Hold && !outcome.ended) ownership.place(outcome, manual, placement);
  return outcome;
}
