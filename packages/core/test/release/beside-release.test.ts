// The released build and the present one share servers, as they do during a rolling upgrade.
import { join, relative, sep } from 'node:path';
import {
  DRIVERS,
  expectRising,
  pairsOf,
  scenario,
  settlesWithin,
  times,
  waitFor,
  Scope,
  sharedServers,
  type Target,
} from '../support/index.js';
import { BUILDS, loadedFiles, Peer, withoutPolling, type Build, type Held, type Role } from './peer.js';

interface Kind {
  getter: string;
  /** What a holder keeps out, if not its own kind. */
  rival?: string;
  options?: object;
  servers?: number;
}

const ON_ONE_SERVER = {
  lock: { getter: 'lock' },
  fair: { getter: 'fair' },
  write: { getter: 'write' },
  read: { getter: 'read', rival: 'write' },
  semaphore: { getter: 'semaphore' },
  multi: { getter: 'multi' },
  striped: { getter: 'striped' },
  simple: { getter: 'simple', options: { retryMs: 5 } },
  redisson: { getter: 'redisson' },
  'fenced redisson': { getter: 'redisson', options: { fenced: true } },
} satisfies Record<string, Kind>;

const KINDS: Record<string, Kind> = { ...ON_ONE_SERVER };
for (const id of ['lock', 'write', 'read', 'multi', 'simple'] as const)
  KINDS[`redlock ${id}`] = { ...ON_ONE_SERVER[id], servers: 3 };

const BOTH_WAYS: [Build, Build][] = [
  ['released', 'present'],
  ['present', 'released'],
];
const LEASE = { leaseMs: 60_000 };

interface Trial {
  scope: Scope;
  target: Target;
  rival: Target;
}

/** A simple lock has no token, announces no release, and does not store its owner. */
const isSimple = ({ kind }: Target): boolean => kind === 'simple';

function forKinds(body: (trial: Trial) => Promise<unknown>, { except = '' } = {}): void {
  const kinds = Object.entries(KINDS).filter(([, { getter }]) => getter !== except);
  for (const [[id, { getter, rival = getter, options, servers }], driver] of pairsOf(kinds)) {
    const run = (scope: Scope) => {
      const target = { kind: getter, name: scope.name, options };
      return body({ scope, target, rival: { ...target, kind: rival } });
    };
    scenario(id, run, { servers, drivers: [driver] });
  }
}

function open(scope: Scope, ...builds: Build[]): Promise<Peer[]> {
  return Promise.all(builds.map((build) => Peer.open(scope, build)));
}

function expectRisingTokens(target: Target, ...holds: Pick<Held, 'fencingToken'>[]): void {
  if (!isSimple(target)) expectRising(holds.map(({ fencingToken }) => fencingToken));
}

describe('each process loads its own build and nothing of the other', () => {
  for (const build of ['released', 'present'] as const) {
    test.each(DRIVERS)(`${build} (%s)`, async (driver) => {
      // The adapter is loaded on first use.
      const scope = new Scope(driver, await sharedServers(1));
      await scope.run(() => Peer.open(scope, build));
      const packages = (await loadedFiles(build, driver))
        .filter((file) => !file.includes(`${sep}node_modules${sep}`) && !file.startsWith(__dirname))
        .map((file) => relative(BUILDS[build], file).split(sep, 2).join(sep));
      expect(new Set(packages)).toEqual(new Set([join('packages', 'core'), join('packages', driver)]));
    });
  }
});

describe('under contention', () => {
  /** Both builds play every role, until each has taken over from the other ten times. */
  async function contend(scope: Scope, roles: Role[]) {
    const peers = await open(scope, 'released', 'present');
    const key = `${scope.prefix}-counter`;
    const working = Promise.all(peers.map((peer) => peer.work(roles, key)));
    const takeovers = () => Promise.all(peers.map((peer) => peer.takeovers()));
    const enough = waitFor(async () => Math.min(...(await takeovers())) >= 10, {
      timeoutMs: 100_000,
      intervalMs: 100,
    });
    await Promise.race([working, enough]);
    await Promise.all(peers.map((peer) => peer.stop()));
    const sides = await working;
    return { sides, turns: sides.flat(), counter: Number(await scope.servers[0].command('GET', key)) };
  }

  const WRITER = 100;
  const roleOf = (target: Target): Role =>
    target.kind === 'read' ? { target, weight: 1, writes: false } : { target, weight: WRITER, writes: true };

  async function expectExclusion(scope: Scope, targets: Target[]): Promise<void> {
    const { sides, turns, counter } = await contend(scope, targets.map(roleOf));
    for (const side of sides)
      expect(new Set(side.map(({ writes }) => writes))).toEqual(
        new Set(targets.map((t) => roleOf(t).writes)),
      );

    const writes = turns.filter((turn) => turn.writes).sort((a, b) => a.read - b.read);
    expect(counter).toBe(writes.length);
    expect(writes.filter(({ load }) => load !== WRITER)).toEqual([]);
    expectRisingTokens(targets[0], ...writes);

    for (const read of turns.filter((turn) => !turn.writes)) {
      expect(read.load).toBeLessThan(WRITER);
      const [before, after] = [writes[read.read - 1], writes[read.read]];
      expectRisingTokens(targets[0], ...[before, read, after].filter(Boolean));
    }
  }

  describe('no update is lost, no reader meets a writer, and tokens rise', () => {
    forKinds(({ scope, target, rival }) => expectExclusion(scope, [target, target, rival]));

    scenario('lock, fair and multi on one name', (scope) =>
      expectExclusion(
        scope,
        ['lock', 'fair', 'multi'].map((kind) => ({ kind, name: scope.name })),
      ),
    );
  });

  scenario('permits are never exceeded', async (scope) => {
    const target = { kind: 'semaphore', name: scope.name, options: { permits: 3 } };
    const { turns } = await contend(scope, Array<Role>(6).fill({ target, weight: 1, writes: false }));
    expect(Math.max(...turns.map(({ load }) => load))).toBeLessThanOrEqual(3);
    expect(new Set(turns.map(({ fencingToken }) => fencingToken)).size).toBe(turns.length);
  });
});

describe.each(BOTH_WAYS)('the %s build goes first, then the %s one', (firstBuild, secondBuild) => {
  const openBoth = (scope: Scope) => open(scope, firstBuild, secondBuild);

  describe('they share', () => {
    scenario('the permits of a semaphore', async (scope) => {
      const [first, second] = await openBoth(scope);
      const target = { kind: 'semaphore', name: scope.name, options: { permits: 3 } };
      const holds = [await first.lock(target), await second.lock(target), await first.lock(target)];
      expect([await first.tryLock(target), await second.tryLock(target)]).toEqual([null, null]);
      await first.unlock(holds[0]);
      expectRisingTokens(target, ...holds, await second.lock(target, { waitMs: 0 }));
    });

    scenario('a read lock, until the last reader has left', async (scope) => {
      const [first, second] = await openBoth(scope);
      const [read, write] = ['read', 'write'].map((kind) => ({ kind, name: scope.name }));
      const holds = [await first.lock(read), await second.lock(read, { waitMs: 0 })];
      await first.unlock(holds[0]);
      expect(await first.tryLock(write)).toBeNull();
      await second.unlock(holds[1]);
      expectRisingTokens(read, ...holds, await first.lock(write, { waitMs: 0 }));
    });

    scenario('the count of a latch', async (scope) => {
      const peers = await openBoth(scope);
      expect(await peers[0].setCount(scope.name, 20)).toBe(true);
      expect(await peers[1].setCount(scope.name, 5)).toBe(false);
      const left = await times(20, (index) => peers[index % 2].countDown(scope.name));
      expect(left.sort((a, b) => a - b)).toEqual([...Array(20).keys()]);
    });
  });

  describe('a lock with an owner and a lease is unlocked by the other', () => {
    forKinds(
      async ({ scope, target, rival }) => {
        const [producer, worker] = await openBoth(scope);
        const owned = { ...target, options: { ...target.options, owner: 'job-42' } };
        const hold = await producer.lock(owned, LEASE);
        expect(await worker.tryLock(rival)).toBeNull();
        await worker.unlockByOwner(owned);
        expectRisingTokens(target, hold, await worker.lock(rival, { waitMs: 10_000 }));
      },
      { except: 'simple' },
    );
  });

  describe('a waiter is woken by the release of the other', () => {
    withoutPolling();

    forKinds(
      async ({ scope, target, rival }) => {
        const [holder, waiter] = await openBoth(scope);
        const hold = await holder.lock(rival);
        const waiting = waiter.lock(target);
        await waiter.untilAsleep();
        expect(await settlesWithin(waiting, 0)).toBe(false);
        await holder.unlock(hold);
        expect(await settlesWithin(waiting, 10_000)).toBe(true);
        expectRisingTokens(target, hold, await waiting);
      },
      { except: 'simple' },
    );

    scenario('latch', async (scope) => {
      const [counter, waiter] = await openBoth(scope);
      await counter.setCount(scope.name, 2);
      const waiting = waiter.awaitLatch(scope.name);
      await counter.countDown(scope.name);
      await waiter.untilAsleep();
      expect(await settlesWithin(waiting, 0)).toBe(false);
      await counter.countDown(scope.name);
      expect(await settlesWithin(waiting, 10_000)).toBe(true);
      await waiting;
    });

    // Shows that the tests of this block cannot pass by polling, which would take a second.
    scenario('but not if the message is dropped', async (scope) => {
      const holder = await Peer.open(scope, firstBuild);
      const waiter = await Peer.open(scope, secondBuild, { deaf: true });
      const target = { kind: 'lock', name: scope.name };
      const hold = await holder.lock(target);
      const waiting = waiter.lock(target);
      await waiter.untilAsleep();
      await holder.unlock(hold);
      await waitFor(() => waiter.messages());
      expect(await settlesWithin(waiting, 1200)).toBe(false);
    });
  });
});

describe('a lock in transit, and then adopted, excludes the released build', () => {
  forKinds(async ({ scope, target, rival }) => {
    const [producer, worker, released] = await open(scope, 'present', 'present', 'released');
    const hold = await producer.lock(target);
    const ticket = await producer.transfer(hold, LEASE);
    await producer.close();
    expect(await released.tryLock(rival)).toBeNull();

    const adopted = await worker.adopt(ticket);
    expect(adopted.fencingToken).toBe(hold.fencingToken);
    expect(await released.tryLock(rival)).toBeNull();

    await worker.unlock(adopted);
    expectRisingTokens(target, adopted, await released.lock(rival, { waitMs: 10_000 }));
  });
});
