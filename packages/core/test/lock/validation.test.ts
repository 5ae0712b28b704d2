import {
  createLockClient,
  createRedlockClient,
  LockConfigError,
  type LockClientOptions,
  type LockOptions,
} from 'redlatch';
import { failureOf, scenario } from '../support/index.js';

function refusal(call: () => unknown): string {
  try {
    call();
  } catch (error) {
    expect(error).toBeInstanceOf(LockConfigError);
    expect(error).toMatchObject({ code: 'LOCK_CONFIG' });
    return (error as Error).message;
  }
  throw new Error('Nothing was thrown');
}

scenario('a raw client is refused at construction, naming the adapter to use', async (scope) => {
  const { raw, adapter } = await scope.connect();
  const fix = scope.driver === 'ioredis' ? 'ioredisAdapter' : 'nodeRedisAdapter';
  expect(refusal(() => createLockClient({ redis: raw as never }))).toContain(fix);
  expect(refusal(() => createRedlockClient({ nodes: [adapter, raw as never, raw as never] }))).toContain(fix);
  for (const options of [raw, adapter, undefined, null, 'redis://localhost', {}]) {
    refusal(() => createLockClient(options as never));
  }
});

scenario('a bad client option is refused by name', async (scope) => {
  const { adapter, calls } = await scope.connect();
  const bad = {
    prefix: ['', 'a{b', 'a}b', 7, '\udc00'],
    watchdogMs: [0, 49, -1, NaN, Infinity, 2 ** 31, '30000'],
    replicas: [-1, 0.5, 'all'],
    replicaTimeoutMs: [0, NaN],
    watchdogTimeout: [1000],
  };
  for (const [option, values] of Object.entries(bad)) {
    for (const value of values) {
      const options = { redis: adapter, [option]: value } as LockClientOptions;
      expect(refusal(() => createLockClient(options))).toContain(option);
    }
  }
  expect(calls).toEqual([]);
});

scenario('a bad name or call option is refused by name, and nothing is sent', async (scope) => {
  const { locks, calls } = await scope.open();
  for (const name of [
    '',
    undefined,
    null,
    7,
    {},
    ['a'],
    'a\ud800',
    '\udc00a',
    'x'.repeat(1025),
    'é'.repeat(513),
  ]) {
    expect(refusal(() => locks.getLock(name as string))).toMatch(/name/);
    await expect(locks.inspect(name as string)).rejects.toThrow(LockConfigError);
    await expect(locks.forceUnlock(name as string)).rejects.toThrow(LockConfigError);
  }
  const durations = [-1, NaN, 2 ** 31, '100', null, 10n];
  const bad = {
    waitMs: durations,
    leaseMs: [...durations, 0, 9, Infinity],
    maxHoldMs: [...durations, 0],
    minHoldMs: [...durations, Infinity],
    signal: [{}, new AbortController(), true],
    label: [7, {}],
    permits: [2],
    owner: ['job'],
    waitMS: [100],
  };
  const lock = locks.getLock(scope.name);
  for (const [option, values] of Object.entries(bad)) {
    for (const value of values) {
      const error = await failureOf(lock.lock({ [option]: value }));
      expect(error).toMatchObject({ code: 'LOCK_CONFIG', message: expect.stringContaining(option) });
    }
  }
  for (const options of [5000, 'soon', null, [1], AbortSignal.abort()]) {
    await expect(lock.tryLock(options as LockOptions)).rejects.toThrow(LockConfigError);
  }
  await expect(locks.list(7 as never)).rejects.toThrow(LockConfigError);
  refusal(() => locks.asOwner(undefined as never));
  refusal(() => locks.on('aquired' as never, () => {}));
  expect(calls).toEqual([]);
});

scenario('options as people write them work: undefined, fractions and the longest timer', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name, { owner: undefined });
  const accepted = [
    { waitMs: undefined, leaseMs: undefined, signal: undefined, label: undefined },
    { waitMs: 10_000 / 3, leaseMs: 100_000 / 3, minHoldMs: 0.5 },
    { waitMs: 2 ** 31 - 1, leaseMs: 2 ** 31 - 1, maxHoldMs: 2 ** 31 - 1 },
  ];
  for (const options of accepted) {
    const left = await lock.withLock(
      async (hold) => (await hold.extend(100_000 / 3), hold.remainingMs),
      options,
    );
    expect(left).toBeGreaterThan(20_000);
  }
});

scenario('an error quotes a name and a label, so neither can forge a log line', async (scope) => {
  const [text, locks] = ['a\n\u001b[31m\u202eb', await scope.client()];
  await locks.getLock(text, { owner: text }).lock({ label: text });
  const error = await failureOf((await scope.client()).getLock(text).lock({ waitMs: 0 }));
  expect(error).toMatchObject({ code: 'LOCK_TIMEOUT', lockName: text });
  expect(error.message).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
});

scenario(
  'a Redisson lock is refused on a client with a key prefix, which Java would not share',
  async (scope) => {
    const { adapter } = await scope.connect(undefined, { keyPrefix: 'app:' });
    await using locks = createLockClient({ redis: adapter });
    expect(() => locks.getRedissonLock('order')).toThrow(/keyPrefix/);
  },
);
