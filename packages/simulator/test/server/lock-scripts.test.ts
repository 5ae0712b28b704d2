// Real clients do random things, and each of their script calls runs on both Redis and the simulated server.
import fc from 'fast-check';
import { createLockClient, createRedlockClient, LockError, type Lock, type LockClient } from 'redlatch';
import { mirrorAdapter, type Traffic } from './mirror-adapter.js';
import { describeTwins, startTwins, type Twins } from './twins.js';

const SEED = 20_270;
const CLIENTS = 3;

type Kind = (client: LockClient) => Lock<any>;

const QUORUM_KINDS: Record<string, Kind[]> = {
  lock: [(client) => client.getLock('a'), (client) => client.getMultiLock(['a', 'b'])],
  'read-write': [
    (client) => client.getReadWriteLock('a').readLock(),
    (client) => client.getReadWriteLock('a').writeLock(),
  ],
  simple: [(client) => client.getSimpleLock('a', { retryMs: 5 })],
};
const KINDS: Record<string, Kind[]> = {
  ...QUORUM_KINDS,
  fair: [(client) => client.getFairLock('a'), (client) => client.getFairLock('a', { owner: 'é/"shared"' })],
  semaphore: [(client) => client.getSemaphore('a', { permits: 2 })],
  striped: [0, 1].map((key) => (client) => client.getStripedLock('a', { stripes: 2 }).for(key)),
  redisson: [false, true].map((fenced) => (client) => client.getRedissonLock('a', { fenced })),
};

const HOLD_ACTIONS: Record<string, (hold: any, lock: Lock<any>, other: LockClient) => Promise<unknown>> = {
  nothing: async () => {},
  inspect: (_, lock) => lock.inspect(),
  list: (_, __, other) => other.list(),
  extend: (hold) => hold.extend(2000),
  reenter: (hold, lock) => hold.reenter(() => lock.getHoldCount(), { waitMs: 0 }),
  force: (_, lock) => lock.forceUnlock(),
  downgrade: async (hold) => (await hold.downgrade?.())?.unlock(),
  transfer: async (hold, _, other) => (await other.adopt(await hold.transfer({ leaseMs: 200 }))).unlock(),
};

const lockStep = fc.record({
  variant: fc.nat(1),
  action: fc.constantFrom(...Object.keys(HOLD_ACTIONS)),
  options: fc.record({
    waitMs: fc.constantFrom(0, 10, 100),
    leaseMs: fc.constantFrom(undefined, undefined, 30, 2000),
    minHoldMs: fc.constantFrom(undefined, undefined, undefined, 5),
  }),
});

const LATCH_ACTIONS: Record<string, (client: LockClient) => Promise<unknown>> = {
  set: (client) => client.getCountDownLatch('a').trySetCount(2),
  countDown: (client) => client.getCountDownLatch('a').countDown(),
  count: (client) => client.getCountDownLatch('a').getCount(),
  wait: (client) => client.getCountDownLatch('a').wait({ waitMs: 10 }),
  delete: (client) => client.getCountDownLatch('a').delete(),
  inspect: (client) => client.inspect('a'),
  conflict: (client) => client.getLock('a').withLock(() => {}, { waitMs: 0 }),
};

/** Timeouts, conflicts and lost locks are part of the traffic. */
function allowLockError(error: unknown): void {
  if (!(error instanceof LockError)) throw error;
}

describeTwins('the lock scripts do the same on the simulated server as on Redis', () => {
  let nodes: Twins[];
  beforeAll(async () => void (nodes = await Promise.all([1, 2, 3].map(startTwins))));
  afterAll(() => Promise.all(nodes.map((node) => node.stop())));

  /** Clients take their steps side by side. Returns the traffic, so that a test can show that it was not trivial. */
  async function play<T>(
    quorum: boolean,
    step: fc.Arbitrary<T>,
    take: (step: T, client: LockClient, other: LockClient) => Promise<unknown>,
  ): Promise<Traffic> {
    const traffic: Traffic = { replies: [], channels: [], disagreements: [] };
    const adapters = nodes.map((node, index) => mirrorAdapter(node, `node-${index}`, traffic));
    const create = () =>
      quorum
        ? (createRedlockClient({ nodes: adapters }) as LockClient)
        : createLockClient({ redis: adapters[0]! });
    const steps = fc.array(step, { minLength: quorum ? 6 : 12, maxLength: 12 });
    const plans = fc.array(steps, { minLength: CLIENTS, maxLength: CLIENTS });

    const property = fc.asyncProperty(plans, async (plan) => {
      await Promise.all(nodes.map((node) => node.send('FLUSHALL')));
      const clients = plan.map(create);
      const outcomes = await Promise.allSettled(
        clients.map(async (client, index) => {
          for (const step of plan[index]!) {
            if (traffic.disagreements.length > 0) return;
            await take(step, client, clients[(index + 1) % CLIENTS]!).catch(allowLockError);
          }
        }),
      );
      await Promise.all(clients.map((client) => client.close()));
      await Promise.all(nodes.map((node) => node.send('SCRIPT', 'FLUSH')));
      if (traffic.disagreements.length > 0) throw traffic.disagreements[0];
      expect(outcomes.filter(({ status }) => status === 'rejected')).toEqual([]);
    });
    // The clients' timing is real, so a failure cannot be shrunk. The report names the call that differed.
    await fc.assert(property, { seed: SEED, numRuns: 2, endOnFailure: true, includeErrorInReport: true });
    return traffic;
  }

  const cases = [
    ...Object.keys(KINDS).map((name) => ({ name, quorum: false, where: 'one server' })),
    ...Object.keys(QUORUM_KINDS).map((name) => ({ name, quorum: true, where: 'a quorum' })),
  ];

  test.each(cases)('$name on $where', async ({ name, quorum }) => {
    const variants = KINDS[name]!;
    const { replies, channels } = await play(
      quorum,
      lockStep,
      ({ variant, action, options }, client, other) => {
        const lock = variants[variant % variants.length]!(client);
        return lock.withLock((hold) => HOLD_ACTIONS[action]!(hold, lock, other), options);
      },
    );
    expect(replies.length).toBeGreaterThan(50);
    expect(replies).toContainEqual(expect.stringContaining('busy'));
    if (name !== 'simple') expect(channels).not.toEqual([]);
  });

  test('a latch', async () => {
    const action = fc.constantFrom(...Object.keys(LATCH_ACTIONS), 'set', 'countDown');
    const { channels } = await play(false, action, (name, client) => LATCH_ACTIONS[name]!(client));
    expect(channels).toContainEqual(expect.stringContaining('latch'));
  });
});
