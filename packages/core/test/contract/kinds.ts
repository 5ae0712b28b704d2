import type { Lock, LockClient, OwnerOptions } from 'redlatch';
import {
  getters,
  pairsOf,
  scenario,
  Scope,
  scopedTest,
  sharedServers,
  simulatedTest,
  waitFor,
  type Platform,
  type ClientSpec,
  type Driver,
  type Target,
} from '../support/index.js';

type Trait =
  /** Two owners never hold it together. */
  | 'exclusive'
  | 'reentrant'
  | 'fenced'
  /** Stored under the prefix, with its holders' details and its queue. */
  | 'native'
  /** A release publishes a message. */
  | 'woken'
  /** Redis knows a named owner, so another process can act as it. */
  | 'transferable';

interface Kind {
  id: string;
  getter?: string;
  /** What a holder keeps out, if not its own kind. */
  rival?: string;
  servers?: number;
  lacks?: Trait[];
}

const KINDS: Kind[] = [
  { id: 'lock' },
  { id: 'fair' },
  { id: 'write' },
  { id: 'read', rival: 'write', lacks: ['exclusive'] },
  { id: 'semaphore', lacks: ['reentrant'] },
  { id: 'multi' },
  { id: 'striped' },
  { id: 'simple', lacks: ['fenced', 'native', 'woken', 'transferable'] },
  { id: 'redisson', lacks: ['native'] },
  { id: 'redlock', getter: 'lock', servers: 3 },
];

export const EVERY_KIND = KINDS.map(({ id }) => id);
/** One for each way of storing a lock. */
export const FEW_KINDS = ['lock', 'simple', 'redisson', 'redlock'];

/** A scope that knows which kind of lock is under test. */
export class Trial extends Scope {
  readonly target: Target;
  readonly rivalTarget: Target;
  private probe?: Promise<Lock>;

  constructor(
    readonly kind: Kind,
    driver: Driver,
    servers: Scope['servers'],
    platform?: Platform,
  ) {
    super(driver, servers, platform);
    this.target = { kind: kind.getter ?? kind.id, name: this.name };
    this.rivalTarget = { kind: kind.rival ?? this.target.kind, name: this.name };
  }

  is(trait: Trait): boolean {
    return !this.kind.lacks?.includes(trait);
  }

  lockOf(locks: LockClient, options?: OwnerOptions, name = this.name): Lock {
    return getters[this.target.kind](locks, name, options);
  }

  /** A lock that excludes, and is excluded by, the one under test. */
  rivalOf(locks: LockClient, options?: OwnerOptions, name = this.name): Lock {
    return getters[this.rivalTarget.kind](locks, name, options);
  }

  /** The lock under test, on a new client. */
  async lock(spec?: ClientSpec): Promise<Lock> {
    return this.lockOf(await this.client(spec));
  }

  async rival(spec?: ClientSpec): Promise<Lock> {
    return this.rivalOf(await this.client(spec));
  }

  /** A client behind fault proxies, with its scripts loaded, so that the next request is the one under test. */
  async proxied(spec?: ClientSpec) {
    const via = await this.proxies();
    const opened = await this.open({ via, ...spec });
    await this.lockOf(opened.locks, {}, `${this.prefix}-warm`).withLock(() => {}, {
      leaseMs: 30_000,
      waitMs: 30_000,
    });
    const network = {
      swallow: () => via.forEach((proxy) => proxy.swallow()),
      refuse: () => via.forEach((proxy) => proxy.refuse()),
      heal: () => via.forEach((proxy) => proxy.heal()),
      delay: (ms: number) => via.forEach((proxy) => proxy.delay(ms)),
      dropNextReply: () => Promise.all(via.map((proxy) => proxy.dropNextReply(this.name))),
      /** Resolves once Redis has answered all that was sent before. */
      drain: () => Promise.all(opened.connections.map(({ raw }) => raw.ping())),
    };
    return { ...opened, network, lock: this.lockOf(opened.locks) };
  }

  /** Whether a rival on another client gets the lock in one attempt. */
  async isFree(): Promise<boolean> {
    const hold = await (await (this.probe ??= this.rival())).tryLock();
    await hold?.unlock();
    return hold !== null;
  }

  /** Gives up long before a default lease would run out. */
  untilFree(): Promise<void> {
    return waitFor(() => this.isFree(), { timeoutMs: 12_000, message: 'the lock to be free' });
  }

  /** The keys of a held lock, once every server has them. */
  async lockKeys(name = this.name): Promise<string[]> {
    await waitFor(async () => (await this.command('KEYS', `*${name}*`)).every((keys) => (keys as []).length));
    return (await this.keys(`*${name}*`)).filter((key) => !/receipt|latch:|token/.test(key));
  }

  /** The key of a held lock: of a multi-lock's, the first. */
  async keyOf(lock: { name: string }): Promise<string> {
    const keys = await this.lockKeys();
    return keys.find((key) => key.endsWith(lock.name)) ?? keys[0];
  }

  /** Deletes a held lock behind its holder's back. */
  async erase(): Promise<void> {
    await this.command('DEL', ...(await this.lockKeys()));
  }

  /** Makes a user on every server, and gives the addresses that log in as it. */
  async user(...rules: string[]): Promise<{ url: string }[]> {
    await this.command('ACL', 'SETUSER', this.prefix, 'on', '>secret', ...rules);
    return this.servers.map(({ host, port }) => ({ url: `redis://${this.prefix}:secret@${host}:${port}` }));
  }
}

interface Traits {
  needs?: Trait[];
  without?: Trait[];
  /** The ids of the kinds. Default: all. */
  only?: readonly string[];
}

type Case = (trial: Trial) => Promise<unknown>;

function kindsWith({ needs = [], without = [], only = EVERY_KIND }: Traits): Kind[] {
  return KINDS.filter((kind) => {
    const lacks = (trait: Trait) => kind.lacks?.includes(trait);
    return only.includes(kind.id) && !needs.some(lacks) && without.every(lacks);
  });
}

/** Declares a case on real Redis and both adapters, for each kind with the traits in `needs` and none in `without`. */
export function contract(title: string, body: Case, traits: Traits & { alone?: boolean } = {}): void {
  for (const [kind, driver] of pairsOf(kindsWith(traits))) {
    const newTrial = async () => new Trial(kind, driver, await sharedServers(kind.servers ?? 1));
    scopedTest(`${title} [${kind.id}, ${driver}]`, newTrial, body, traits);
  }
}

/** Like `contract`, on virtual time. The kinds in `real` also run on real Redis, so no stall may fail that body. */
export function simulatedContract(
  title: string,
  body: Case,
  { real = [], ...traits }: Traits & { real?: readonly string[] } = {},
): void {
  contract(title, body, { ...traits, only: real });
  for (const kind of kindsWith(traits)) {
    simulatedTest(
      `${title} [${kind.id}, simulated]`,
      kind.servers ?? 1,
      (...args) => new Trial(kind, ...args),
      body,
    );
  }
}

/** Declares one case for each adapter, with a trial of every kind, so that the kinds can share its processes. */
export function acrossKinds(
  title: string,
  body: (trials: Trial[]) => Promise<unknown>,
  traits: Traits = {},
): void {
  scenario(title, async (scope) => {
    const trials: Trial[] = [];
    for (const kind of kindsWith(traits))
      trials.push(new Trial(kind, scope.driver, await sharedServers(kind.servers ?? 1)));
    scope.defer(() => Promise.all(trials.map((trial) => trial.run(async () => {}))));
    await body(trials);
  });
}
