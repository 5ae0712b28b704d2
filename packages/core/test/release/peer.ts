import { join } from 'node:path';
import type { LockOptions } from 'redlatch';
import { Child, DRIVERS, waitFor, type Driver, type Scope, type Target } from '../support/index.js';

const workspace = join(__dirname, '../../../..');

/** The root folder of each build. scripts/build-release.mjs makes the released one. */
export const BUILDS = { released: join(workspace, '.cache/release-0.1.0'), present: workspace };
export type Build = keyof typeof BUILDS;

export interface Held {
  id: number;
  fencingToken: number;
}

/** One task of `Peer.work`. While it holds the lock, it adds `weight` to a load that is kept in Redis. */
export interface Role {
  target: Target;
  weight: number;
  /** Whether it adds one to the counter, by GET and SET. */
  writes: boolean;
}

export interface Turn {
  writes: boolean;
  /** The weights of all who were inside when it entered, its own included. */
  load: number;
  /** The counter as it found it. */
  read: number;
  fencingToken: number;
}

/** A process for each build and adapter, which the tests of one file share. */
const processes = new Map<string, Child>();
beforeAll(() => {
  for (const [build, root] of Object.entries(BUILDS)) {
    for (const driver of DRIVERS)
      processes.set(`${build} ${driver}`, new Child(join(__dirname, 'peer-main.cjs'), [root]));
  }
});
afterAll(() => Promise.all([...processes.values()].map((child) => child.kill())));

const processOf = (build: Build, driver: Driver): Child => processes.get(`${build} ${driver}`)!;

export function loadedFiles(build: Build, driver: Driver): Promise<string[]> {
  return processOf(build, driver).call('loadedFiles');
}

/** In the enclosing block no peer polls, so only a message can end a wait. */
export function withoutPolling(): void {
  const stopLongTimers = (stopped: boolean) =>
    Promise.all([...processes.values()].map((child) => child.call('stopLongTimers', stopped)));
  beforeAll(() => stopLongTimers(true));
  afterAll(() => stopLongTimers(false));
}

/** A lock client of one build, in another process. It ends with its scope. */
export class Peer {
  private constructor(
    private readonly child: Child,
    private readonly index: number,
  ) {}

  /** A `deaf` peer subscribes, but its client is given no message. */
  static async open(scope: Scope, build: Build, { deaf = false } = {}): Promise<Peer> {
    const { driver, prefix, servers } = scope;
    const child = processOf(build, driver);
    const urls = servers.map(({ url }) => url);
    const peer = new Peer(child, await child.call('open', { driver, urls, prefix, deaf }));
    scope.defer(() => peer.close().finally(() => peer.call('disconnect')));
    return peer;
  }

  lock = (target: Target, options: LockOptions = {}) => this.call<Held>('lock', target, options);
  tryLock = (target: Target) => this.call<Held | null>('tryLock', target);
  unlock = (hold: Held) => this.call('unlock', hold);
  /** `lock.unlock()`, for a target that names an owner. */
  unlockByOwner = (target: Target) => this.call('unlockByOwner', target);
  transfer = (hold: Held, options: { leaseMs: number }) => this.call<string>('transfer', hold, options);
  adopt = (ticket: string) => this.call<Held>('adopt', ticket);
  close = () => this.call('close');

  setCount = (name: string, count: number) => this.call<boolean>('setCount', name, count);
  countDown = (name: string) => this.call<number>('countDown', name);
  awaitLatch = (name: string) => this.call('awaitLatch', name);

  /** Runs a task for each role until `stop()`, with `key` as the counter. Resolves to every turn. */
  work = (roles: Role[], key: string) => this.call<Turn[]>('work', roles, key);
  /** How many of its turns followed one of another process. */
  takeovers = () => this.call<number>('takeovers');
  stop = () => this.call('stop');

  /** How many pub/sub messages have reached it. */
  messages = () => this.call<number>('messages');
  untilAsleep = () => waitFor(() => this.call('isAsleep'), { message: 'the waiter to subscribe and rest' });

  private call<T = void>(method: string, ...args: unknown[]): Promise<T> {
    return this.child.call('onClient', this.index, method, ...args);
  }
}
