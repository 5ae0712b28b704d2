import { setMaxListeners } from 'node:events';
import type * as api from './api.js';
import { checkFunction, checkName, parse, schemas } from './config.js';
import { Engine } from './engine/engine.js';
import { closed } from './engine/failures.js';
import { LockConfigError, quote, warn } from './errors.js';
import { EVENT_NAMES, type LockEvents } from './events.js';
import { KINDS, redissonTarget, type Target } from './kinds.js';
import { SingleName } from './locks/acquire.js';
import type { Services } from './locks/call.js';
import { present } from './locks/handle.js';
import type { Hold } from './locks/hold.js';
import { forceUnlock, inspectLock, listLocks, targetOf } from './locks/inspect.js';
import { Latch } from './locks/latch.js';
import { Lock } from './locks/lock.js';
import { SeveralNames } from './locks/multi.js';
import { Reentry } from './locks/reenter.js';
import { assertUsable } from './locks/run.js';
import { StripedLock, StripeGuards } from './locks/striped.js';
import { adopt } from './locks/transfer.js';
import { UnlockGuard } from './locks/unlock-guard.js';
import type { Owner } from './ownership/owner.js';
import { Ownership } from './ownership/ownership.js';
import { QuorumStore } from './store/quorum/quorum-store.js';
import { ServerStore } from './store/server-store.js';

/** Makes the lock objects of one client, and is what they share. */
class Factory implements Services {
  readonly ownership: Ownership<Hold>;
  #warned = false;

  constructor(readonly engine: Engine) {
    this.ownership = new Ownership(engine.runtime, engine.clock);
  }

  warnOfSelfWait(name: string, problem: string): void {
    if (this.#warned) return;
    this.#warned = true;
    warn('REDLATCH_SELF_WAIT', `Lock ${quote(name)}: a call has waited for a second. ${problem}`);
  }

  owner({ owner }: api.OwnerOptions): Owner<Hold> | undefined {
    return owner === undefined ? undefined : this.ownership.namedOwner(owner);
  }

  plainOwner(options: api.OwnerOptions | undefined, name?: string): Owner<Hold> | undefined {
    return options === undefined ? undefined : this.owner(parse(schemas.lock, options, 'The options', name));
  }

  lock<H extends api.Hold>(
    name: string,
    kind: Target['kind'],
    options?: api.OwnerOptions,
    guard?: UnlockGuard,
  ): Lock<H> {
    const target = { name: checkName(name), kind, key: this.engine.keys.lock(name) };
    return new Lock(this, new SingleName(target), this.plainOwner(options, name), guard);
  }

  lockOn(target: Target, options: api.OwnerOptions): Lock {
    return new Lock(this, new SingleName(target), this.owner(options));
  }
}

class QuorumClient implements api.RedlockClient {
  readonly #engine: Engine;
  readonly #factory: Factory;
  readonly #closing = new AbortController();

  constructor(factory: Factory) {
    this.#engine = factory.engine;
    this.#factory = factory;
    setMaxListeners(0, this.#closing.signal);
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  getLock(name: string, options?: api.OwnerOptions): api.Lock {
    return this.#factory.lock(name, KINDS.lock, options);
  }

  getReadWriteLock(name: string, options?: api.OwnerOptions): api.ReadWriteLock {
    // One for both sides, since a downgraded hold moves from one to the other.
    const guard = new UnlockGuard(this.#factory.ownership);
    const read = this.#factory.lock(name, KINDS.read, options, guard);
    const write = this.#factory.lock<api.WriteHold>(name, KINDS.write, options, guard);
    return { name, readLock: () => read, writeLock: () => write };
  }

  getMultiLock(names: readonly string[], options?: api.OwnerOptions): api.Lock<api.MultiHold> {
    const checked = parse(schemas.names, names, 'The list of names');
    const subject = new SeveralNames(checked, (name) => targetOf(this.#engine, name));
    return new Lock(this.#factory, subject, this.#factory.plainOwner(options));
  }

  getSimpleLock(
    key: string,
    options: api.OwnerOptions & { retryMs?: number } = {},
  ): api.Lock<api.UnfencedHold> {
    const checked = parse(schemas.simple, options, 'The options', checkName(key));
    return this.#factory.lockOn({ name: key, kind: KINDS.simple, key, retryMs: checked.retryMs }, checked);
  }

  asOwner<T>(fn: () => T): T {
    checkFunction(fn, 'The argument of asOwner');
    return this.#factory.ownership.runAsOwner(this.#engine.identity.nextId(), fn);
  }

  detached<T>(fn: () => T): T {
    checkFunction(fn, 'The argument of detached');
    return this.#factory.ownership.runDetached(fn);
  }

  async adopt<H extends api.UnfencedHold>(ticket: string): Promise<H> {
    const { hold, terms, subject: names } = await adopt(this.#factory, ticket);
    const subject = new Reentry(names, hold);
    assertUsable(this.#factory, subject, hold, terms);
    return present(this.#factory, subject, hold, terms) as api.UnfencedHold as H;
  }

  async list(pattern = '*'): Promise<api.LockInfo[]> {
    return listLocks(this.#engine, checkName(pattern, 'A pattern'));
  }

  async inspect(name: string): Promise<api.LockInfo> {
    return inspectLock(this.#engine, targetOf(this.#engine, checkName(name)));
  }

  async forceUnlock(name: string): Promise<boolean> {
    return forceUnlock(this.#engine, targetOf(this.#engine, checkName(name)));
  }

  on<E extends keyof LockEvents>(event: E, listener: (event: LockEvents[E]) => void): this {
    if (!EVENT_NAMES.includes(event)) throw new LockConfigError(`The events are ${EVENT_NAMES.join(', ')}.`);
    checkFunction(listener, 'A listener');
    this.#engine.events.add(event, listener);
    return this;
  }

  off<E extends keyof LockEvents>(event: E, listener: (event: LockEvents[E]) => void): this {
    this.#engine.events.remove(event, listener);
    return this;
  }

  async close(options: api.CloseOptions = {}): Promise<void> {
    const done = this.#engine.close(parse(schemas.close, options, 'The options').waitMs);
    this.#closing.abort(closed());
    // Closing waits for running callbacks, so one of them cannot wait for it.
    if (!this.#factory.ownership.callbackAround()?.()) await done;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

class Client extends QuorumClient implements api.LockClient {
  readonly #engine: Engine<ServerStore>;
  readonly #factory: Factory;
  readonly #guards = new StripeGuards();

  constructor(engine: Engine<ServerStore>) {
    const factory = new Factory(engine);
    super(factory);
    this.#engine = engine;
    this.#factory = factory;
  }

  getFairLock(name: string, options?: api.OwnerOptions): api.Lock {
    return this.#factory.lock(name, KINDS.fair, options);
  }

  getSemaphore(name: string, options: api.OwnerOptions & { permits: number }): api.Semaphore {
    const checked = parse(
      schemas.semaphore,
      options,
      'The options, which must give permits,',
      checkName(name),
    );
    const target = { name, kind: KINDS.semaphore, key: this.#engine.keys.lock(name), limit: checked.permits };
    return this.#factory.lockOn(target, checked);
  }

  getStripedLock(name: string, options: api.OwnerOptions & { stripes: number }): api.StripedLock {
    const checked = parse(schemas.striped, options, 'The options, which must give stripes,', checkName(name));
    return new StripedLock(this.#factory, this.#guards, name, checked.stripes, this.#factory.owner(checked));
  }

  getCountDownLatch(name: string): api.CountDownLatch {
    return new Latch(this.#engine, this.#factory.ownership, checkName(name));
  }

  getRedissonLock(name: string, options: api.OwnerOptions & { fenced?: boolean } = {}): api.Lock {
    const checked = parse(schemas.redisson, options, 'The options', checkName(name));
    if (this.#engine.store.keyPrefix !== '') {
      const problem =
        "the Redis client has a keyPrefix, which would not reach the names of Redisson's channel and counter";
      throw new LockConfigError(`${problem}. Use a client without one, and put the prefix in the name.`, {
        lockName: name,
      });
    }
    return this.#factory.lockOn(redissonTarget(name, checked.fenced), checked);
  }
}

/** Locks on one Redis deployment: a server, a Sentinel set or a Cluster. */
export function createLockClient(options: api.LockClientOptions): api.LockClient {
  const { redis, replicas, replicaTimeoutMs, ...common } = parse(schemas.client, options, 'The options');
  return new Client(
    new Engine(common, [redis], (context) => new ServerStore(redis, context, { replicas, replicaTimeoutMs })),
  );
}

/** Locks on a majority of independent Redis primaries. */
export function createRedlockClient(options: api.RedlockClientOptions): api.RedlockClient {
  const { nodes, ...common } = parse(schemas.redlock, options, 'The options');
  return new QuorumClient(
    new Factory(new Engine(common, nodes, (context) => new QuorumStore(nodes, context, common.watchdogMs))),
  );
}
