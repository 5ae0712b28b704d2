/*
 * Random programs find neither two holders nor a stuck name.
 *
 *   REDLATCH_PROGRAM_RUNS=500 REDLATCH_PROGRAM_SEED=7 npm test -- ownership/programs
 *
 * Shrinking is slow, so it is left to runs with REDLATCH_PROGRAM_SHRINK set.
 */
import { EventEmitter } from 'node:events';
import { queue as asyncQueue } from 'async';
import fc from 'fast-check';
import fastq from 'fastq';
import PQueue from 'p-queue';
import type { Lock, LockClient, RedisAdapter } from 'redlatch';
import { DRIVERS, Scope, sharedServers, simulated, sleep, times, waitFor } from '../support/index.js';
import { createClient } from '../support/open.cjs';
import { crowds, programs, sourceOf, type Program, type Target } from './programs.js';
import { Place, Referee } from './referee.js';

const seed = Number(process.env.REDLATCH_PROGRAM_SEED ?? 1);
const numRuns = Number(process.env.REDLATCH_PROGRAM_RUNS ?? 10);
const shrinks = process.env.REDLATCH_PROGRAM_SHRINK !== undefined;
/** At the limit, fast-check reports the smallest counterexample so far. */
const limits = { interruptAfterTimeLimit: 120_000 + numRuns * 2000, markInterruptAsFailure: true };
const WATCHDOG_MS = 400;
/** For a busy machine. A stuck name is renewed for ever, so this hides none. */
const SLACK_MS = 4000;

type Job = () => Promise<void>;

const one = (getter: string, name: string, rest = ''): Target => ({
  source: `locks.${getter}(${name}${rest})`,
  names: [name],
});
const both = (getter: string) => [one(getter, 'a'), one(getter, 'a'), one(getter, 'b')];
const side = (name: string, method: string): Target => ({
  source: `locks.getReadWriteLock(${name}).${method}()`,
  names: [name],
  reads: method === 'readLock',
});
const stripe = (key: number): Target => ({
  source: `locks.getStripedLock(a, { stripes: 1024 }).for(${key})`,
  names: [`stripe ${key}`],
});
const permits = (name: string, permits: number) => ({
  ...one('getSemaphore', name, `, { permits: ${permits} }`),
  permits,
});

const KINDS: Record<string, { targets: Target[]; servers?: number }> = {
  lock: { targets: both('getLock') },
  fair: { targets: both('getFairLock') },
  'read-write': { targets: [side('a', 'writeLock'), side('a', 'readLock'), side('b', 'writeLock')] },
  semaphore: { targets: [permits('a', 1), permits('b', 2), permits('b', 2)] },
  multi: {
    targets: [
      one('getLock', 'a'),
      { source: 'locks.getMultiLock([a, b])', names: ['a', 'b'] },
      one('getLock', 'b'),
    ],
  },
  striped: { targets: [stripe(1), stripe(1), stripe(2)] },
  simple: { targets: ['a', 'a', 'b'].map((name) => one('getSimpleLock', name, ', { retryMs: 5 }')) },
  redisson: { targets: both('getRedissonLock') },
  redlock: { targets: both('getLock'), servers: 3 },
};

function evaluate<T>(source: string, variables: object): T {
  return new Function(...Object.keys(variables), source)(...Object.values(variables));
}

/** Runs a program in two processes' worth of clients, and gives what went wrong. */
async function faultsOf(program: Program, referee: Referee, newClient: () => LockClient, run: string) {
  const { targets, faults, refused } = referee;
  const names = { a: `${run} a`, b: `${run} b` };
  const source = sourceOf(program, targets);
  const [probe, ...clients] = [newClient(), newClient(), newClient()];
  const processes = clients.map((locks) =>
    evaluate<((at: Place) => Promise<void>)[]>(source, {
      ...names,
      locks: locks.on('released', referee.released),
      sleep,
      refused,
      emitter: new EventEmitter().on('job', (job: Job) => job()),
      fastq: fastq.promise((job: Job) => job(), 1),
      asyncQueue: asyncQueue(async (job: Job) => job(), 2),
      pQueue: new PQueue({ concurrency: 1 }),
    }),
  );

  for (const { handler, times, afterMs, process, workMs, invalid } of program.requests) {
    const handle = processes[process][handler % program.handlers.length];
    const places = Array.from({ length: times }, (_, index) =>
      new Place(referee, undefined, true, workMs, index === invalid).apart(),
    );
    const serve = (at: Place) => void handle(at).then(() => at.end(), refused);
    void sleep(afterMs).then(() => places.forEach(serve));
  }

  try {
    await waitFor(() => referee.running === 0 || faults.length > 0, {
      timeoutMs: 60_000,
      message: 'the program to end',
    });
    for (const { source, permits } of targets) {
      if (faults.length > 0) break;
      const lock = evaluate<Lock<never, object>>(`return ${source}`, { ...names, locks: probe });
      const options = { waitMs: WATCHDOG_MS + SLACK_MS, leaseMs: 30_000, ...(permits && { permits }) };
      await lock.withLock(() => {}, options).catch((error) => faults.push(`Stuck: ${source}: ${error}`));
    }
    return [...faults];
  } finally {
    for (const locks of [probe, ...clients]) await locks.close({ waitMs: 0 });
  }
}

// Strangers are warned about, and these programs are full of them.
jest.spyOn(process, 'emitWarning').mockImplementation(() => {});

const seen = new Set<string>();
const cases = Object.entries(KINDS).flatMap(([kind, spec]) =>
  DRIVERS.map((driver) => ({ kind, driver, ...spec })),
);

async function check(
  scope: Scope,
  targets: Target[],
  source: fc.Arbitrary<Program>,
  runs: fc.Parameters<unknown>,
) {
  const connections = await times(scope.servers.length, (index) => scope.connect(scope.servers[index].url));
  const adapters: RedisAdapter[] = connections.map(({ adapter }) => adapter);
  const newClient = () => createClient(adapters, { prefix: scope.prefix, watchdogMs: WATCHDOG_MS });
  const print = (program: Program) =>
    `\n${sourceOf(program, targets)}\n// ${JSON.stringify(program.requests)}\n`;
  let serial = 0;
  await fc.assert(
    fc.asyncProperty(
      source.map((program) => ({ program, [fc.toStringMethod]: () => print(program) })),
      async ({ program }) => {
        for (const { calls } of connections) calls.length = 0;
        const run = `${scope.name} ${serial++}`;
        expect(await faultsOf(program, new Referee(targets, seen), newClient, run)).toEqual([]);
      },
    ),
    { ...runs, endOnFailure: !shrinks, includeErrorInReport: true },
  );
}

describe('random programs', () => {
  cases.forEach(({ kind, driver, targets, servers = 1 }, index) => {
    test.concurrent(
      `find neither two holders nor a stuck name [${kind}, ${driver}]`,
      async () => {
        const scope = new Scope(driver, await sharedServers(servers));
        await scope.run(() =>
          check(scope, targets, programs, { seed: seed * 100 + index, numRuns, ...limits }),
        );
      },
      limits.interruptAfterTimeLimit + 30_000,
    );
  });
});

describe('random crowds', () => {
  Object.entries(KINDS).forEach(([kind, { targets, servers }], index) => {
    simulated(
      `find neither two holders nor a stuck name [${kind}]`,
      (scope) =>
        check(scope, targets, crowds(WATCHDOG_MS), { seed: seed * 100 + index, numRuns: 2 * numRuns }),
      { servers },
    );
  });
});

test('the programs reached re-entry, timeouts, lost holds, and refused unlocks', () => {
  expect([...seen]).toEqual(
    expect.arrayContaining(['re-entry', 'LOCK_TIMEOUT', 'LOCK_LOST', 'LOCK_NOT_HELD']),
  );
});
