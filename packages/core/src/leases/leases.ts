import type { LockKind, SemaphoreLockOptions } from '../api.js';
import type { Events } from '../events.js';
import { KINDS, type Target } from '../kinds.js';
import { ChurnMap } from '../runtime/churn-map.js';
import { List } from '../runtime/list.js';
import type { Scheduler } from '../runtime/scheduler.js';
import type { Granted, Reply } from '../store/replies.js';
import type { Identity, LeaseRef, LeaseRequest } from '../store/request.js';
import type { Done, Store } from '../store/store.js';
import { BackOff } from './back-off.js';
import { type CallOptions, toCallOptions } from './call-options.js';
import { closed, StillBusy, unavailable } from './failures.js';
import { Lease, type LeaseHost } from './lease.js';
import type { Closable, Lifecycle } from './lifecycle.js';
import { type QueueHost, type Ticket, type WaitCallbacks, WaitQueue } from './wait-queue.js';
import type { Wakeups } from './wakeups.js';

const MIN_WITHDRAW_MS = 5000;
/** Behind an exclusive holder Redis keeps a silent client's tickets this long, and its return revives them all. */
const QUEUE_LIFE_MS = 600_000;

/** For whom a lock is acquired. */
export interface Requester {
  readonly owner?: string;
  /** The owner may hold the lock already, so the call must not wait in memory behind that hold. */
  readonly mayHold?: boolean;
  /** The owner does hold it, and the call fails if Redis disagrees. */
  readonly holds?: boolean;
}

/** The registry of one client's wait queues and leases. It routes calls and wake-ups to them. */
export class Leases implements LeaseHost, QueueHost, Closable {
  readonly backOff = new BackOff();
  /** By kind and key. A holder that nobody here waits for stands in for its queue, to save memory. */
  readonly #queues = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, new ChurnMap()])) as Record<
    LockKind,
    ChurnMap<string, WaitQueue | Lease>
  >;
  /** By serial. A wake-up can overtake the reply that says to wait, so they are listed from the start. */
  readonly #tickets = new ChurnMap<number, Ticket>();
  readonly #leases = new List<Lease>();
  /** The leases that have an owner, by id. Other processes end those as a matter of course, so each must be quick to find. */
  readonly #owned = new Map<string, Lease>();

  constructor(
    readonly store: Store,
    readonly scheduler: Scheduler,
    readonly events: Events,
    readonly lifecycle: Lifecycle,
    readonly wakeups: Wakeups,
    readonly identity: Identity,
    private readonly wakeChannel: string,
    readonly watchdogMs: number,
    readonly timeoutMs: number,
  ) {}

  /** Starts a call's clock, and fills in the defaults. */
  options(
    given: SemaphoreLockOptions | undefined,
    waitMs: number,
    isInCallback?: () => boolean,
  ): CallOptions {
    return toCallOptions(this.scheduler.clock.now(), given, waitMs, this.watchdogMs, isInCallback);
  }

  acquire(target: Target, options: CallOptions, requester: Requester, callbacks: WaitCallbacks): void {
    if (requester.holds ? this.lifecycle.isClosed : !this.lifecycle.admits(options))
      throw closed(target.name);
    options.signal?.throwIfAborted();
    const { map } = this.#queues[target.kind.name];
    let queue = map.get(target.key);
    if (!(queue instanceof WaitQueue))
      map.set(target.key, (queue = new WaitQueue(this, target, queue, options.startedAt)));
    queue.add(this.#request(target, options, requester), options, callbacks);
  }

  /**
   * Moves a lease in Redis to a new id with no owner. It gets the length that `options` give, even if that is shorter.
   * If the reply is not `ok`, the new id has been withdrawn.
   */
  async move(
    from: LeaseRef,
    token: number,
    options: CallOptions,
  ): Promise<{ reply: Reply; request: LeaseRequest }> {
    const request = this.#request(from.target, options, {});
    const reply = await this.lifecycle.request((done) => this.store.move(from, request, token, done));
    if (reply.type !== 'ok') this.withdraw(request);
    return { reply, request };
  }

  /** Takes a request out of Redis: its place in the queue, or a lease that nobody will use. */
  withdraw(request: LeaseRequest, wasQueued = false): void {
    const retryMs = Math.max(request.leaseMs, wasQueued ? QUEUE_LIFE_MS : MIN_WITHDRAW_MS);
    const release = { keepMs: 0, retryUntil: this.scheduler.clock.now() + retryMs };
    void this.lifecycle.request((done) => this.store.release(request, release, done));
  }

  /** Holds the wait for an answer from Redis to a call's deadline and signal. Its lateness is an outage. */
  async awaitRedis(target: Target, options: CallOptions, promise: Promise<void>): Promise<void> {
    const bounded = { ...options, waitMs: options.waitMs || this.timeoutMs };
    if ((await this.lifecycle.wait({ options: bounded, promise })) instanceof StillBusy)
      throw unavailable(target.name, this.store.silence(target));
  }

  /** How long ago the server of `target` last answered. */
  silentMs(target: Target): number {
    return this.scheduler.clock.now() - this.store.heardAt(target);
  }

  queueOf(target: Target): WaitQueue | undefined {
    const found = this.#find(target);
    return found instanceof WaitQueue ? found : undefined;
  }

  /** The lease that callers in this client would wait behind. */
  holderOf(target: Target): Lease | undefined {
    const found = this.#find(target);
    return found instanceof WaitQueue ? found.holder : found;
  }

  /** The live leases among `ids`. For one with no owner it searches them all, which only a forced unlock needs. */
  withIds(ids: readonly string[]): Lease[] {
    const ours = ids.filter((id) => this.identity.made(id));
    const owned = ours.flatMap((id) => this.#owned.get(id) ?? []);
    if (owned.length === ours.length) return owned;
    const wanted = new Set(ours);
    return this.#leases.toArray().filter(({ request }) => wanted.has(request.id));
  }

  leaseFor(request: LeaseRequest, grant: Granted, sentAt: number): Lease {
    const lease = new Lease(this, request, grant, sentAt);
    this.#leases.push(lease);
    if (request.owner !== undefined) this.#owned.set(request.id, lease);
    return lease;
  }

  handOver(lease: Lease, time: number): boolean {
    return this.queueOf(lease.request.target)?.handOver(lease, time) ?? false;
  }

  leaseEnded(lease: Lease): Done | undefined {
    const { target, owner, id } = lease.request;
    this.#leases.remove(lease);
    if (owner !== undefined) this.#owned.delete(id);
    const found = target.kind.tickets === 'per-process' ? this.#find(target) : undefined;
    if (found === lease) this.queueIdle(target, undefined);
    return found instanceof WaitQueue ? found.leaseEnded(lease) : undefined;
  }

  queueIdle({ kind, key }: Target, holder: Lease | undefined): void {
    if (holder) this.#queues[kind.name].map.set(key, holder);
    else this.#queues[kind.name].delete(key);
  }

  route(ticket: Ticket, on: boolean): void {
    const { serial, intent, target } = ticket.request;
    if (intent !== 'wait' || target.kind.wake !== 'queue') return;
    if (on) this.#tickets.map.set(serial, ticket);
    else this.#tickets.delete(serial);
  }

  listen(): boolean {
    return this.wakeups.listen(this.wakeChannel, this.#onWake);
  }

  interruptWaiters(): void {
    for (const queue of this.#allQueues()) queue.interrupt();
  }

  endLeases(): void {
    for (const lease of this.#leases.toArray()) lease.lose(closed(lease.request.target.name), 'closed');
  }

  disconnect(): void {
    this.wakeups.close();
    this.store.close();
  }

  #find({ kind, key }: Target): WaitQueue | Lease | undefined {
    return this.#queues[kind.name].map.get(key);
  }

  #allQueues(): WaitQueue[] {
    return Object.values(this.#queues).flatMap(({ map }) =>
      [...map.values()].filter((each) => each instanceof WaitQueue),
    );
  }

  #request(target: Target, options: CallOptions, { owner, mayHold, holds }: Requester): LeaseRequest {
    const { identity } = this;
    const { label } = options;
    return {
      target,
      id: identity.leaseId(target, owner),
      serial: identity.serial,
      owner,
      label,
      info: identity.info(target, options.permits, label, owner),
      // A holder that crashes must not cut minHoldMs short.
      leaseMs: Math.max(options.leaseMs, options.minHoldMs),
      intent: holds ? 'reenter' : options.once ? 'try' : 'wait',
      mayHold: mayHold === true,
      released: undefined,
      freedBy: undefined,
      votes: undefined,
    };
  }

  /** A message lists ids: of tickets whose turn has come and, ending in `!`, of leases that were forced. */
  readonly #onWake = (message?: string): void => {
    if (message === undefined) {
      for (const queue of this.#allQueues()) queue.poll();
      return;
    }
    const ids = message.split(' ');
    for (const id of ids) {
      const ticket = this.#tickets.map.get(Number(id.slice(id.indexOf(':') + 1)));
      ticket?.waiter.queue.attempt(ticket);
    }
    if (!message.includes('!')) return;
    const forced = ids.filter((id) => id.endsWith('!')).map((id) => id.slice(0, -1));
    for (const lease of this.withIds(forced)) lease.verify();
  };
}
