import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { DRIVERS, Scope, sharedServers } from '../support/index.js';

/** Only two at a time, since each keeps a core busy. */
function onEachAdapter(title: string, body: (scope: Scope) => Promise<void>): void {
  describe(title, () => {
    test.concurrent.each(DRIVERS)('on %s', async (driver) => body(new Scope(driver, await sharedServers(1))));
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
    ['--expose-gc', '--max-old-space-size=512', ...fixture],
    { timeout: 110_000 },
  );
  return JSON.parse(stdout);
}

onEachAdapter('a callback that ends with `void again()` queues each run, on a flat heap', async (scope) => {
  const figures = await measure(scope, 'again');
  expect(figures).toMatchObject({ runs: 25_000, repeatedTokens: 0, rivalTurns: 1 });
  expect(figures.bytesPerRun).toBeLessThan(40);
});

onEachAdapter('a producer reports 5,000 handed-over locks as released, and keeps none', async (scope) => {
  expect(await measure(scope, 'handOver')).toEqual({ released: 5000, lost: 0, kept: 0 });
});

for (const [name, what] of Object.entries({
  multi: 're-entering each name of a 10,000-name multi-lock',
  nestOneName: 'nesting one name 10,000 deep',
  nestManyNames: 'nesting 10,000 names',
})) {
  onEachAdapter(`${what} takes linear memory`, async (scope) => {
    const { quarter, full } = await measure(scope, name);
    // Four times the size would take 16 times the memory if growth were quadratic.
    expect(full / quarter).toBeLessThan(6);
    expect(full / 10_000).toBeLessThan(15_000);
  });
}
