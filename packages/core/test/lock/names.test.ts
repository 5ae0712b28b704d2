import fc from 'fast-check';
import { scenario, times } from '../support/index.js';

const settings = { seed: 20_240_607, numRuns: 40 };
const pieces = [
  ...'{}:*?[]\\"\'%, \n\t\0|#$-0a',
  '{}',
  'ledger',
  'receipt',
  '__proto__',
  'é',
  'e\u0301',
  '\ufffd',
  '🔒',
];
const text = fc
  .oneof(
    fc.string({ unit: fc.constantFrom(...pieces), minLength: 1, maxLength: 6 }),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 256, size: 'max' }),
  )
  .filter((value) => Buffer.byteLength(value) <= 1024);

scenario('any well-formed text works as a name, an owner and a label', async (scope) => {
  const [locks, others] = await times(2, () => scope.client());
  const short = text.filter((value) => Buffer.byteLength(value) <= 200);
  const works = fc.asyncProperty(text, short, short, async (name, owner, label) => {
    await locks.getLock(name, { owner }).lock({ label });
    expect(await others.getLock(name).tryLock()).toBeNull();
    expect(await others.list()).toMatchObject([{ name, holders: [{ owner, label }] }]);
    expect(await others.getLock(name, { owner }).getHoldCount()).toBe(1);
    await locks.getLock(name, { owner }).unlock();
    expect(await others.list()).toEqual([]);
  });
  const longest = ['x'.repeat(1024), '🔒'.repeat(256), `{${'x'.repeat(1022)}}`];
  await fc.assert(works, { ...settings, examples: longest.map((name) => [name, 'job', 'label']) });
});

scenario('different names never share a key', async (scope) => {
  const [locks, others] = await times(2, () => scope.client());
  const lockKeys = async () => (await scope.keys()).filter((key) => key.startsWith(`${scope.prefix}:{`));
  const distinct = fc.asyncProperty(fc.uniqueArray(text, { minLength: 2, maxLength: 8 }), async (seeds) => {
    const relatives = seeds.flatMap((name) => [
      name,
      `{${name}}`,
      `${name}:`,
      `${name} `,
      name.toUpperCase(),
    ]);
    const names = [...new Set(relatives)].filter((name) => Buffer.byteLength(name) <= 1024);
    const holds = await Promise.all(
      names.map((name, index) => (index % 2 ? locks : others).getLock(name).tryLock()),
    );
    expect(holds).not.toContain(null);
    expect(await lockKeys()).toHaveLength(names.length);
    await Promise.all(holds.map((hold) => hold!.unlock()));
  });
  await fc.assert(distinct, settings);
});

scenario(
  "a name that spells out another's key, or one of the library's own, is its own lock",
  async (scope) => {
    const [locks, others] = await times(2, () => scope.client());
    await locks.getLock('released').withLock(() => {});
    await locks.getLock('a').lock();
    const keys = await scope.keys();
    expect(keys.length).toBeGreaterThan(1);
    for (const name of keys.flatMap((key) => [key, key.slice(scope.prefix.length + 1)])) {
      expect(await others.getLock(name).withLock(() => 'in', { waitMs: 0 })).toBe('in');
    }
    expect(await others.getLock('a').tryLock()).toBeNull();
  },
);
