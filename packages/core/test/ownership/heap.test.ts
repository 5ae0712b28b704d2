import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import {
  DRIVERS,
  pairsOf,
  Scope,
  sharedServers,
  simulated,
  sleep,
  times,
  type Driver,
} from '../support/index.js';
import { GC_FLAGS } from '../support/gc-flags.js';

/** Only two at a time, since each keeps a core busy. */
function onEachAdapter(
  title: string,
  body: (scope: Scope) => Promise<void>,
  drivers: readonly Driver[] = DRIVERS,
): void {
  describe(title, () => {
    test.concurrent.each(drivers)('on %s', async (driver) => body(new Scope(driver, await sharedServers(1))));
  });
}

async function measure(scope: Scope, name: string): Promise<Record<string, number>> {
  const fixture = [
    join(__dirname, 'heap.fixture.cjs'),
    name,
    scope.driver,
    scope.servers[0].url,
    scope.prefix,
  ];
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ['--expose-gc', ...GC_FLAGS, '--max-old-space-size=512', ...fixture],
    { timeout: 110_000 },
  );
  return JSON.parse(stdout);
}

onEachAdapter('a callback that ends with `void again()` queues each run, on a flat heap', async (scope) => {
  const figures = await measure(scope, 'again');
  expect(figures).toMatchObject({ runs: 25_000, repeatedTokens: 0, rivalTurns: 1 });
  expect(figures.bytesPerRun).toBeLessThan(40);
});

onEachAdapter(
  'a loop of attempts that fail or are unlocked, behind a helper, keeps a flat heap',
  async (scope) => {
    const figures = await measure(scope, 'attempts');
    expect(figures).toMatchObject({ failed: 60_000, unlocked: 60_000 });
    expect(figures.bytesPerRun).toBeLessThan(40);
  },
  ['ioredis'],
);

onEachAdapter(
  'a follower that polls from callbacks does not keep its failed attempts',
  async (scope) => {
    const figures = await measure(scope, 'poller');
    expect(figures.failed).toBe(10_000);
    // An attempt that is kept takes over 1,000.
    expect(figures.bytesPerRun).toBeLessThan(200);
  },
  ['ioredis'],
);

onEachAdapter('a producer reports 5,000 handed-over locks as released, and keeps none', async (scope) => {
  expect(await measure(scope, 'handOver')).toEqual({ released: 5000, lost: 0, kept: 0 });
});

simulated(
  'a producer hears of 5,000 unlocks before their 15 s leases end, even of late ones',
  async (scope) => {
    const [producer, worker] = [await scope.client(), await scope.client()];
    const events = { released: 0, lost: 0 };
    producer.on('released', () => events.released++).on('lost', () => events.lost++);
    const lockOf = (locks: typeof producer, job: number) =>
      locks.getLock(`job ${job}`, { owner: `job ${job}` });
    await times(5000, (job) => lockOf(producer, job).lock({ leaseMs: 15_000 }));
    await times(4900, (job) => lockOf(worker, job).unlock());
    await sleep(14_000);
    expect(events).toEqual({ released: 4900, lost: 0 });
    await times(100, (job) => lockOf(worker, 4900 + job).unlock());
    await sleep(1000);
    expect(events).toEqual({ released: 5000, lost: 0 });
  },
);

const NESTINGS = {
  multi: 're-entering each name of a 10,000-name multi-lock',
  nestOneName: 'nesting one name 10,000 deep',
  nestManyNames: 'nesting 10,000 names',
};
for (const [[name, what], driver] of pairsOf(Object.entries(NESTINGS))) {
  onEachAdapter(
    `${what} takes linear memory`,
    async (scope) => {
      const { quarter, full } = await measure(scope, name);
      // Four times the size would take 16 times the memory if growth were quadratic.
      expect(full / quarter).toBeLessThan(6);
      expect(full / 10_000).toBeLessThan(15_000);
    },
    [driver],
  );
}
