import { List } from '../../src/runtime/list.js';
import { queued, range } from '../kinds/queue.js';
import { getters, simulated, times, waitFor } from '../support/index.js';
import { alone } from './alone.js';

const RESTORE = `redis.call('DEL', KEYS[1])
  redis.call('HSET', KEYS[1], unpack(ARGV))
  return redis.call('PEXPIRE', KEYS[1], 30000)`;

afterEach(() => jest.restoreAllMocks());

for (const [held, wanted] of [
  ['fair', 'fair'],
  ['semaphore', 'semaphore'],
  ['write', 'read'],
]) {
  simulated(`${wanted} waiters that Redis forgot queue again with linear work`, async (scope) => {
    const count = 500;
    const [holder, { locks, calls }] = [await scope.client(), await scope.open()];
    await getters[held](holder, scope.name).lock();
    const [key] = await scope.keys(`*:${scope.name}`);
    const [fields] = (await scope.command('HGETALL', key)) as string[][];
    const waits = Promise.allSettled(range(count).map(() => getters[wanted](locks, scope.name).lock()));
    await queued(locks, scope.name, count);

    const walks = jest.spyOn(List.prototype, 'toArray');
    calls.length = 0;
    await scope.command('EVAL', RESTORE, '1', key, ...fields);
    await queued(holder, scope.name, count);
    // Its reply comes after those of the waiters.
    await locks.inspect(scope.name);
    const visited = walks.mock.results.reduce((sum, { value }) => sum + value.length, 0);
    const sent = calls.reduce((sum, { keys }) => sum + keys.length, 0);
    expect(sent).toBeGreaterThanOrEqual(count);
    expect(sent).toBeLessThan(2 * count);
    expect(visited).toBeLessThan(10 * count);
    await locks.close();
    await waits;
  });
}

alone(
  'holders that expire one after another do not each cost a visit to all the others',
  async (scope) => {
    const standing = 5000;
    const locks = await scope.client({ watchdogMs: 300_000 });
    const semaphore = locks.getSemaphore(scope.name, { permits: 1_000_000 });
    await times(standing, () => semaphore.lock());
    const [key] = await scope.keys(`*:${scope.name}`);
    const field = async (name: string) => Number((await scope.command('HGET', key, name))[0]);

    // The rule is one visit for each 50 µs of a holder, so what is allowed depends on how long the calls take.
    await scope.command('CONFIG', 'RESETSTAT');
    const start = Date.now();
    for (let call = 0; call < 100; call++) await semaphore.withLock(() => {}, { minHoldMs: 2 });
    const allowedVisits = 1 + Math.ceil((Date.now() - start) / (standing * 0.05));
    const [stats] = await scope.command('INFO', 'commandstats');
    const reads = Number(/cmdstat_hget:calls=(\d+)/.exec(String(stats))![1]);
    // A visit reads the holder, its lease and its link.
    expect(reads).toBeLessThan((allowedVisits + 1) * 3 * standing);

    await waitFor(async () => (await semaphore.withLock(() => {}), (await field('shared')) === standing));
  },
  { drivers: ['ioredis'] },
);

simulated(
  'waiters for many permits each do not all ask again whenever one is served by a poll',
  async (scope) => {
    const count = 500;
    const { locks, calls } = await scope.open();
    const budget = locks.getSemaphore(scope.name, { permits: 1_000_000 });
    const first = await budget.lock();
    // The end of minHoldMs frees permits with no message.
    const waits = range(count).map(() =>
      budget.lock({ permits: 1_000_000, minHoldMs: 200 }).then((hold) => hold.unlock()),
    );
    const settled = Promise.allSettled(waits);
    await queued(locks, scope.name, count);
    calls.length = 0;
    await Promise.all([first.unlock(), Promise.allSettled(waits.slice(0, 5))]);
    expect(calls.reduce((sum, { keys }) => sum + keys.length, 0)).toBeLessThan(count);
    await locks.close();
    await settled;
  },
);
