import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { run } from '../src/driver/run.js';
import { reportOn } from '../src/report.js';

test('a real run finds every flaw of a broken lock', async () => {
  const directory = await mkdtemp(join(tmpdir(), 'redlatch-chaos-test-'));
  try {
    const library = join(__dirname, 'broken-lock.js');
    await run({
      topology: 'standalone',
      seed: '1',
      directory,
      library,
      acquisitions: 4000,
      faults: 0,
      finishMs: 2000,
    });
    const { violations } = await reportOn(directory);
    const found = (kind: string) => violations.filter((v) => v.kind === kind).map((v) => v.detail);

    expect(found('overlap')).toContainEqual(expect.stringMatching(/^rw:/));
    expect(found('exceeded-permits')).toContainEqual(expect.stringMatching(/^semaphore:/));
    expect(found('falling-token')).toContainEqual(expect.stringMatching(/^mutex:\S+ 1 for lock/));
    expect(found('lost-update')).toContainEqual(expect.stringMatching(/^mutex:/));
    expect(found('stuck-waiter')).toContainEqual(expect.stringMatching(/^striped:/));
    expect(found('leftover-key')).toContainEqual(expect.stringMatching(/^stray /));
  } finally {
    await rm(directory, { recursive: true });
  }
}, 180_000);
