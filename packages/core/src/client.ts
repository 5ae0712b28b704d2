import { setMaxListeners } from 'node:events';
import type { RedisAdapter } from './adapter.js';
import type * as api from './api.js';
import { checkFunction, checkName, parse, schemas } from './config.js';
import { LockConfigError, quote, warn } from './errors.js';
import { EVENT_NAMES, Events } from './events.js';
import { KINDS, redissonTarget, type Target } from './kinds.js';
import { closed } from './leases/failures.js';
import { Leases } from './leases/leases.js';
import { Lifecycle } from './leases/lifecycle.js';
import { Wakeups } from './leases/wakeups.js';
import { SingleName } from './locks/acquire.js';
import type { Services, Subject } from './locks/call.js';
import { present } from './locks/handle.js';
import type { Hold } from './locks/hold.js';
import { Inspector } from './locks/inspect.js';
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
import { NODE_RUNTIME } from './runtime/runtime.js';
import { Scheduler } from './runtime/scheduler.js';
import type { StoreContext } from './store/batcher.js';
import { Keys } from './store/keys.js';
import { RedlockStore } from './store/redlock/store.js';
import { Identity } from './store/request.js';
import { ServerStore } from './store/server-store.js';
import type { Store } from './store/store.js';

const MAX_TIMEOUT_MS = 3000;

/** The parts of one client. Nothing outside this file is given the whole. */
interface Parts<S extends Store> {
  readonly services: Services;
  readonly inspector: Inspector;
  readonly keys: Keys;
  readonly store: S;
}

function wire<S extends Store>(
  { prefix, watchdogMs }: { prefix: string; watchdogMs: number },
  adapters: readonly RedisAdapter[],
  createStore: (context: StoreContext) => S,
): Parts<S> {
  const runtime = adapters[0]?.runtime ?? NODE_RUNTIME;
  const scheduler = new Scheduler(runtime);
  const identity = new Identity(runtime.newClientId());
  const keys = new Keys(prefix);
  const timeoutMs = Math.min(watchdogMs, MAX_TIMEOUT_MS);
  const store = createStore({ keys, identity, scheduler, watchdogMs, timeoutMs });
  const events = new Events();
  const lifecycle = new Lifecycle(scheduler);
  const wakeups = new Wakeups(adapters, scheduler.clock);
  const channel = keys.wakeChannel(identity.clientId);
  const leases = new Leases(
    store,
    scheduler,
    events,
    lifecycle,
    wakeups,
    identity,
    channel,
    watchdogMs,
    timeoutMs,
  );
  const ownership = new Ownership<Hold>(runtime);
  let warned = false;
  const warnOfSelfWait = (name: string, problem: string): void => {
    if (!warned)
      warn('REDLATCH_SELF_WAIT', `Lock ${quote(name)}: a call has waited for a second. ${problem}`);
    warned = true;
  };
  const services = { leases, ownership, lifecycle, scheduler, events, warnOfSelfWait };
  return { services, inspector: new Inspector(store, keys, leases, lifecycle), keys, store };
}

function ownerOf({ ownership }: Services, options: api.OwnerOptions | undefined): Owner<Hold> | undefined {
  return options?.owner === undefined ? undefined : ownership.namedOwner(options.owner);
}

function lockOn<H extends api.Hold>(
  { services, inspector }: Parts<Store>,
  subject: Subject,
  checked: api.OwnerOptions | undefined,
  guard?: UnlockGuard,
): Lock<H> {
  return new Lock(services, inspector, subject, ownerOf(services, checked), guard);
}

/** A lock under the prefix whose only option is `owner`. */
function plainLock<H extends api.Hold>(
  parts: Parts<Store>,
  name: string,
  kind: Target['kind'],
  options: api.OwnerOptions | undefined,
  guard?: UnlockGuard,
): Lock<H> {
  const subject = new SingleName({ name: checkName(name), kind, key: parts.keys.lock(name) });
  return lockOn(
    parts,
    subject,
    options === undefined ? undefined : parse(schemas.lock, options, 'The options', name),
    guard,
  );
}

class QuorumClient implements api.RedlockClient {
  readonly #parts: Parts<Store>;
  readonly #services: Services;
  readonly #inspector: Inspector;
  readonly #closing = new AbortController();

  constructor(parts: Parts<Store>) {
    this.#parts = parts;
    this.#services = parts.services;
    this.#inspector = parts.inspector;
    setMaxListeners(0, this.#closing.signal);
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  getLock(name: string, options?: api.OwnerOptions): api.Lock {
    return plainLock(this.#parts, name, KINDS.lock, options);
  }

  getReadWriteLock(name: string, options?: api.OwnerOptions): api.ReadWriteLock {
    // One for both sides, since a downgraded hold moves from one to the other.
    const guard = new UnlockGuard(this.#services.ownership);
    const read = plainLock(this.#parts, name, KINDS.read, options, guard);
    const write = plainLock<api.WriteHold>(this.#parts, name, KINDS.write, options, guard);
    return { name, readLock: () => read, writeLock: () => write };
  }

  getMultiLock(names: readonly string[], options?: api.OwnerOptions): api.Lock<api.MultiHold> {
    const checked = parse(schemas.names, names, 'The list of names');
    const subject = new SeveralNames(checked, (name) => this.#inspector.targetOf(name));
    return lockOn(
      this.#parts,
      subject,
      options === undefined ? undefined : parse(schemas.lock, options, 'The options'),
    );
  }

  getSimpleLock(
    key: string,
    options: api.OwnerOptions & { retryMs?: number } = {},
  ): api.Lock<api.UnfencedHold> {
    const checked = parse(schemas.simple, options, 'The options', checkName(key));
    return lockOn(
      this.#parts,
      new SingleName({ name: key, kind: KINDS.simple, key, retryMs: checked.retryMs }),
      checked,
    );
  }

  asOwner<T>(fn: () => T): T {
    checkFunction(fn, 'The argument of asOwner');
    return this.#services.ownership.runAsOwner(this.#services.leases.identity.nextId(), fn);
  }

  detached<T>(fn: () => T): T {
    checkFunction(fn, 'The argument of detached');
    return this.#services.ownership.runDetached(fn);
  }

  async adopt<H extends api.UnfencedHold>(ticket: string): Promise<H> {
    const { hold, options, subject: names } = await adopt(this.#services, this.#parts.keys, ticket);
    const subject = new Reentry(names, hold);
    assertUsable(this.#services, subject, hold, options);
    return present(this.#services, subject, hold, options) as api.UnfencedHold as H;
  }

  async list(pattern = '*'): Promise<api.LockInfo[]> {
    return this.#inspector.list(checkName(pattern, 'A pattern'));
  }

  async inspect(name: string): Promise<api.LockInfo> {
    return this.#inspector.inspect(this.#inspector.targetOf(checkName(name)));
  }

  async forceUnlock(name: string): Promise<boolean> {
    return this.#inspector.forceUnlock(this.#inspector.targetOf(checkName(name)));
  }

  on<E extends keyof api.LockEvents>(event: E, listener: (event: api.LockEvents[E]) => void): this {
    if (!EVENT_NAMES.includes(event)) throw new LockConfigError(`The events are ${EVENT_NAMES.join(', ')}.`);
    checkFunction(listener, 'A listener');
    this.#services.events.add(event, listener);
    return this;
  }

  off<E extends keyof api.LockEvents>(event: E, listener: (event: api.LockEvents[E]) => void): this {
    this.#services.events.remove(event, listener);
    return this;
  }

  async close(options: api.CloseOptions = {}): Promise<void> {
    const { lifecycle, leases } = this.#services;
    const done = lifecycle.close(leases, parse(schemas.close, options, 'The options').waitMs);
    void done.then(() => this.#services.ownership.close());
    this.#closing.abort(closed());
    // Closing waits for running callbacks, so one of them cannot wait for it.
    if (!this.#services.ownership.callbackAround()?.()) await done;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

class Client extends QuorumClient implements api.LockClient {
  readonly #parts: Parts<ServerStore>;
  readonly #guards = new StripeGuards();

  constructor(parts: Parts<ServerStore>) {
    super(parts);
    this.#parts = parts;
  }

  getFairLock(name: string, options?: api.OwnerOptions): api.Lock {
    return plainLock(this.#parts, name, KINDS.fair, options);
  }

  getSemaphore(name: string, options: api.OwnerOptions & { permits: number }): api.Semaphore {
    const checked = parse(
      schemas.semaphore,
      options,
      'The options, which must give permits,',
      checkName(name),
    );
    const target = { name, kind: KINDS.semaphore, key: this.#parts.keys.lock(name), limit: checked.permits };
    return lockOn(this.#parts, new SingleName(target), checked);
  }

  getStripedLock(name: string, options: api.OwnerOptions & { stripes: number }): api.StripedLock {
    const checked = parse(schemas.striped, options, 'The options, which must give stripes,', checkName(name));
    const { services, inspector } = this.#parts;
    return new StripedLock(
      services,
      inspector,
      this.#guards,
      name,
      checked.stripes,
      ownerOf(services, checked),
    );
  }

  getCountDownLatch(name: string): api.CountDownLatch {
    const { services, store, keys } = this.#parts;
    return new Latch(services, store, keys, checkName(name));
  }

  getRedissonLock(name: string, options: api.OwnerOptions & { fenced?: boolean } = {}): api.Lock {
    const checked = parse(schemas.redisson, options, 'The options', checkName(name));
    if (this.#parts.store.keyPrefix !== '') {
      const problem =
        "the Redis client has a keyPrefix, which would not reach the names of Redisson's channel and counter";
      throw new LockConfigError(`${problem}. Use a client without one, and put the prefix in the name.`, {
        lockName: name,
      });
    }
    return lockOn(this.#parts, new SingleName(redissonTarget(name, checked.fenced)), checked);
  }
}

/** Locks on one Redis deployment: a server, a Sentinel set or a Cluster. */
export function createLockClient(options: api.LockClientOptions): api.LockClient {
  const { redis, replicas, replicaTimeoutMs, ...common } = parse(schemas.client, options, 'The options');
  return new Client(
    wire(common, [redis], (context) => new ServerStore(redis, context, { replicas, replicaTimeoutMs })),
  );
}

/** Locks on a majority of independent Redis primaries. */
export function createRedlockClient(options: api.RedlockClientOptions): api.RedlockClient {
  const { nodes, ...common } = parse(schemas.redlock, options, 'The options');
  return new QuorumClient(wire(common, nodes, (context) => new RedlockStore(nodes, context)));
}
