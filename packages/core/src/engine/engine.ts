import type { RedisAdapter } from '../adapter.js';

import type { Clock } from '../runtime/clock.js';
import { NODE_RUNTIME, type Runtime } from '../runtime/runtime.js';
import { Events } from '../events.js';
import type { Target } from '../kinds.js';
import type { StoreContext } from '../store/batcher.js';
import { type Claim, Identity } from '../store/claim.js';
import { Keys } from '../store/keys.js';
import type { Reply } from '../store/replies.js';
import type { Done, Store } from '../store/store.js';
import type { Cancellable } from '../runtime/cancellation.js';
import { ChurnMap } from '../runtime/churn-map.js';
import { BackOff } from './back-off.js';
import { closed } from './failures.js';
import { Grant } from './grant.js';
import { Lanes } from './lanes.js';
import { Question } from './question.js';
import { WaitGroup } from '../runtime/wait-group.js';
import type { Terms } from './terms.js';
import { type Caller, Waiter } from './waiter.js';
import { Wakeups } from './wakeups.js';
import { Scheduler } from '../runtime/scheduler.js';

const MAX_PATIENCE_MS = 3000;
/** After this long Redis drops a silent waiter by itself. */
const QUEUE_LIFE_MS = 5000;

/** For whom a lock is acquired. */
export interface Applicant {
  readonly owner?: string;
  /** The owner may hold the lock already, so the call must not queue in memory behind that hold. */
  readonly mayHold?: boolean;
  /** The owner does hold it, and the call fails if Redis disagrees. */
  readonly holds?: boolean;
}

/** What all locks of one client share. */
export class Engine<S extends Store = Store> implements StoreContext {
  readonly keys: Keys;
  readonly identity: Identity;
  readonly runtime: Runtime;
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  readonly events = new Events();
  readonly wakeups: Wakeups;
  readonly store: S;
  readonly watchdogMs: number;
  /** How long a call that does not wait for a holder waits for a silent Redis. */
  readonly patienceMs: number;
  /** `withLock` callbacks that are running. */
  readonly callbacks = new WaitGroup();
  /** Releases and queries in progress. */
  readonly work = new WaitGroup();
  private closing: Promise<void> | undefined;
  private drained: Promise<void> | undefined;
  private stopDraining: (() => void) | undefined;
  isClosing = false;
  /** Until then, running callbacks may still query Redis. */
  isClosed = false;
  readonly backOff = new BackOff();
  readonly lanes: Lanes = new Lanes(this);
  /** By serial. A wake-up can overtake the reply that says to wait, so they are listed from the start. */
  private readonly waiters = new ChurnMap<number, Waiter>();

  constructor(
    options: { prefix: string; watchdogMs: number },
    adapters: readonly RedisAdapter[],
    createStore: (context: StoreContext) => S,
  ) {
    this.runtime = adapters[0]?.runtime ?? NODE_RUNTIME;
    this.scheduler = new Scheduler(this.runtime);
    this.clock = this.scheduler.clock;
    this.identity = new Identity(this.runtime.newClientId());
    this.keys = new Keys(options.prefix);
    this.watchdogMs = options.watchdogMs;
    this.patienceMs = Math.min(options.watchdogMs, MAX_PATIENCE_MS);
    this.wakeups = new Wakeups(adapters, this.clock);
    this.store = createStore(this);
  }

  /** Whether a call may start, or go on waiting. While the client closes, only those of running callbacks may. */
  admits({ isInCallback }: Terms): boolean {
    return !this.isClosing || (!this.isClosed && isInCallback?.() === true);
  }

  acquire(target: Target, terms: Terms, applicant: Applicant, caller: Caller): Cancellable {
    const { mayHold, holds } = applicant;
    if (holds ? this.isClosed : !this.admits(terms)) throw closed(target.name);
    terms.signal?.throwIfAborted();
    const { kind } = target;
    const claim = this.claim(target, terms, applicant);
    const lane = this.lanes.open(target, terms.startedAt);
    const waiter = new Waiter(lane, claim, this.identity.serial, terms, caller);
    if (claim.intent === 'wait' && kind.module === 'lock') this.waiters.map.set(waiter.serial, waiter);
    lane.add(waiter, kind.gated === true && claim.intent === 'wait' && !mayHold);
    return waiter;
  }

  /** Sends one operation that waits for no holder. It never rejects. */
  ask(target: Target, send: (done: Done, retryUntil: number) => void): Promise<Reply> {
    return new Promise((resolve) => {
      // Between two retries there may be no connection to keep the process alive.
      this.scheduler.keepAlive(1);
      const question = new Question(this, target, (reply) => {
        this.scheduler.keepAlive(-1);
        resolve(reply);
      });
      send(question.answer, this.clock.now() + this.patienceMs);
    });
  }

  /** Moves a hold in Redis to a new claim with no owner, whose lease is that of `terms`, even if that is shorter. */
  async move(target: Target, from: Pick<Claim, 'id' | 'votes'>, token: number, terms: Terms) {
    const claim = this.claim(target, terms, {});
    const sentAt = this.clock.now();
    let late = false;
    const reply = await this.ask(target, (done, until) =>
      this.store.move(from, claim, token, until, (answer) => (late ? this.withdraw(claim) : done(answer))),
    );
    late = true;
    return { reply, claim, sentAt };
  }

  /** The lease of a claim that `move` has made. */
  resume(claim: Claim, token: number, sentAt: number): Grant {
    return new Grant(this, claim, { type: 'granted', token, reserved: 0, ownersToken: 0 }, sentAt);
  }

  /** Takes a claim out of Redis: its place in the queue, or a lease that nobody will use. */
  withdraw(claim: Claim): void {
    const { answer } = new Question(this, claim.target, () => undefined);
    this.store.release(
      claim,
      { keepMs: 0, retryUntil: this.clock.now() + Math.max(claim.leaseMs, QUEUE_LIFE_MS) },
      answer,
    );
  }

  forget(waiter: Waiter): void {
    this.waiters.delete(waiter.serial);
  }

  /** Returns whether wake-ups are being heard already. */
  listen(): boolean {
    return this.wakeups.listen(this.keys.wakeChannel(this.identity.clientId), this.onWake);
  }

  /** The live grants among `ids`. It looks at every timer, which only a forced unlock makes necessary. */
  grantsOf(ids: readonly string[]): Grant[] {
    const ours = new Set(ids.filter((id) => id.startsWith(this.identity.clientId)));
    return ours.size === 0 ? [] : this.grants().filter((grant) => ours.has(grant.claim.id));
  }

  /** Running callbacks get `waitMs` to finish. */
  close(waitMs?: number): Promise<void> {
    this.closing ??= this.shutDown();
    if (waitMs !== undefined && !this.isClosed) {
      const deadline = this.scheduler.after(waitMs, () => this.stopDraining?.());
      void this.drained?.then(() => this.scheduler.clear(deadline));
    }
    return this.closing;
  }

  private claim(target: Target, terms: Terms, { owner, mayHold, holds }: Applicant): Claim {
    const { label } = terms;
    return {
      target,
      id: this.identity.claimId(target, owner),
      owner,
      label,
      info: target.kind.module === 'latch' ? '' : this.identity.info(target, terms.permits, label, owner),
      // A holder that crashes must not cut minHoldMs short.
      leaseMs: Math.max(terms.leaseMs, terms.minHoldMs),
      intent: holds ? 'reenter' : terms.once ? 'try' : 'wait',
      mayHold: mayHold === true,
      votes: undefined,
    };
  }

  private grants(): Grant[] {
    return this.scheduler.timers().filter((timer) => timer instanceof Grant);
  }

  private readonly onWake = (message?: string): void => {
    if (message === undefined) {
      this.lanes.pollAll();
      return;
    }
    const ids = message.split(' ');
    for (const id of ids) this.waiters.map.get(Number(id.slice(id.indexOf(':') + 1)))?.attempt();
    if (!message.includes('!')) return;
    for (const grant of this.grantsOf(ids.filter((id) => id.endsWith('!')).map((id) => id.slice(0, -1))))
      grant.verify();
  };

  private async shutDown(): Promise<void> {
    this.isClosing = true;
    this.scheduler.keepAlive(1);
    for (const timer of this.scheduler.timers()) timer.interrupt?.();
    await (this.drained = new Promise<void>((resolve) => {
      this.stopDraining = resolve;
      void this.callbacks.idle().then(resolve);
    }));
    this.isClosed = true;
    for (const timer of this.scheduler.timers()) timer.interrupt?.();
    for (const grant of this.grants()) grant.lose(closed(grant.claim.target.name), 'closed');
    await this.work.idle();
    this.wakeups.close();
    this.store.close();
    this.scheduler.keepAlive(-1);
    this.scheduler.rest();
  }
}
