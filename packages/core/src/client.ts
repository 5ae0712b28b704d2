import type * as api from './api.js';
import { checkFunction, checkName, parse, schemas } from './config.js';
import { Engine } from './engine/engine.js';
import { LockConfigError } from './errors.js';
import { EVENT_NAMES, type LockEvents } from './events.js';
import { KINDS, redissonTarget, type Target } from './kinds.js';
import { Latch } from './locks/latch.js';
import { MultiLock } from './locks/multi-lock.js';
import { forceUnlock, inspectLock, listLocks, targetOf } from './locks/queries.js';
import { SingleLock } from './locks/single-lock.js';
import { StripedLock } from './locks/striped-lock.js';
import { Owner, OwnerTable } from './ownership/owner.js';
import { insideCallback, runAsOwner } from './ownership/scope.js';
import { QuorumStore } from './store/quorum/quorum-store.js';
import { ServerStore } from './store/server-store.js';

/** Makes the lock objects of one engine. */
class Factory {
  private readonly owners = new OwnerTable();

  constructor(readonly engine: Engine) {}

  owner({ owner }: api.OwnerOptions): Owner | undefined {
    return owner === undefined ? undefined : new Owner(this.engine, owner, this.owners);
  }

  plainOwner(options: api.OwnerOptions | undefined, name?: string): Owner | undefined {
    return options === undefined ? undefined : this.owner(parse(schemas.lock, options, 'The options', name));
  }

  lock(name: string, kind: Target['kind'], options: api.OwnerOptions | undefined): SingleLock {
    const target = { name: checkName(name), kind, key: this.engine.keys.lock(name) };
    return new SingleLock(this.engine, target, this.plainOwner(options, name));
  }
}

class QuorumClient implements api.RedlockClient {
  readonly #engine: Engine;
  readonly #factory: Factory;

  constructor(factory: Factory) {
    this.#engine = factory.engine;
    this.#factory = factory;
  }

  getLock(name: string, options?: api.OwnerOptions): api.Lock {
    return this.#factory.lock(name, KINDS.lock, options);
  }

  getReadWriteLock(name: string, options?: api.OwnerOptions): api.ReadWriteLock {
    const read = this.#factory.lock(name, KINDS.read, options);
    // A downgraded hold moves from one side to the other.
    const write = this.#factory.lock(name, KINDS.write, options).shareBareHolds(read);
    return { name, readLock: () => read, writeLock: () => write };
  }

  getMultiLock(names: readonly string[], options?: api.OwnerOptions): api.Lock<api.MultiHold> {
    return new MultiLock(
      this.#engine,
      parse(schemas.names, names, 'The list of names'),
      this.#factory.plainOwner(options),
    );
  }

  getSimpleLock(
    key: string,
    options: api.OwnerOptions & { retryMs?: number } = {},
  ): api.Lock<api.UnfencedHold> {
    const checked = parse(schemas.simple, options, 'The options', checkName(key));
    const target = { name: key, kind: KINDS.simple, key, retryMs: checked.retryMs };
    return new SingleLock(this.#engine, target, this.#factory.owner(checked));
  }

  asOwner<T>(fn: () => T): T {
    checkFunction(fn, 'The argument of asOwner');
    return runAsOwner(new Owner(this.#engine, this.#engine.identity.nextId()), fn);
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

  close(): Promise<void> {
    const closing = this.#engine.close();
    // Closing waits for running callbacks, so one of them cannot wait for it.
    return insideCallback(this.#engine) ? Promise.resolve() : closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

class Client extends QuorumClient implements api.LockClient {
  readonly #engine: Engine<ServerStore>;
  readonly #factory: Factory;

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
    return new SingleLock(this.#engine, target, this.#factory.owner(checked));
  }

  getStripedLock(name: string, options: api.OwnerOptions & { stripes: number }): api.StripedLock {
    const checked = parse(schemas.striped, options, 'The options, which must give stripes,', checkName(name));
    return new StripedLock(this.#engine, name, checked.stripes, this.#factory.owner(checked));
  }

  getCountDownLatch(name: string): api.CountDownLatch {
    return new Latch(this.#engine, checkName(name));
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
    return new SingleLock(this.#engine, redissonTarget(name, checked.fenced), this.#factory.owner(checked));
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
