import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { transformSync } from '@swc/core';
import pLimit from 'p-limit';
import pMap from 'p-map';
import PQueue from 'p-queue';
import pRetry from 'p-retry';
import { LockTimeoutError } from 'redlatch';
import { defer, firstValueFrom } from 'rxjs';
import { contract } from '../contract/kinds.js';
import {
  failureOf,
  gate,
  scenario,
  section,
  simulated,
  sleep,
  times,
  waitFor,
  type Scope,
} from '../support/index.js';

type Inner = () => Promise<number>;
type Form = (inner: Inner) => Promise<unknown>;

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
trace.setGlobalTracerProvider(new BasicTracerProvider());

async function descend(depth: number, inner: Inner): Promise<number> {
  await null;
  return await (depth === 0 ? inner() : descend(depth - 1, inner));
}

/** What may stand between the holder and an inner call. Each gives the inner call's value. */
const AWAITED: Record<string, Form> = {
  await: async (inner) => await inner(),
  'await after a timer': async (inner) => (await sleep(1), await inner()),
  'await, 30 deep': (inner) => descend(30, inner),
  'await, 300 deep': (inner) => descend(300, inner),
  'a plain return': (inner) => inner(),
  'an async return': async (inner) => inner(),
  '.then before it': (inner) => sleep(1).then(inner),
  '.then after it': (inner) => inner().then((value) => value),
  '.catch': (inner) => inner().catch((error) => error),
  '.finally': (inner) => inner().finally(() => {}),
  'Promise.all': async (inner) => (await Promise.all([inner(), sleep(1)]))[0],
  'Promise.allSettled': async (inner) =>
    ((await Promise.allSettled([inner()]))[0] as PromiseFulfilledResult<number>).value,
  'Promise.any': (inner) => Promise.any([inner()]),
  'Promise.race': (inner) => Promise.race([inner(), gate().opened]),
  async 'an async generator'(inner) {
    async function* values() {
      yield await inner();
    }
    for await (const value of values()) return value;
  },
  'new Promise': (inner) => new Promise((resolve, reject) => void inner().then(resolve, reject)),
  async 'a later await'(inner) {
    const started = inner();
    await sleep(30);
    return await started;
  },
  'an OpenTelemetry span': (inner) =>
    trace.getTracer('test').startActiveSpan('work', (span) => inner().finally(() => span.end())),
};

/** These hide the holder's await. */
const HIDDEN: Record<string, Form> = {
  'p-limit': (inner) => pLimit(1)(inner),
  'p-queue': (inner) => new PQueue().add(inner),
  'p-retry': (inner) => pRetry(inner, { retries: 0 }),
  // Version 4, the last for CommonJS, collects its results by hand.
  'p-map 4': async (inner) => (await pMap([1], inner))[0],
  RxJS: (inner) => firstValueFrom(defer(inner)),
  'code compiled to ES2015': new Function(
    `${transformSync('async function form(inner) { return await inner(); }', { jsc: { target: 'es2015' } }).code}
    return form;`,
  )(),
  async 'a second listener on the promise'(inner) {
    const started = inner();
    started.catch(() => {});
    return await started;
  },
};

for (const [what, form] of Object.entries(AWAITED)) {
  const reenters = (waitMs: number) => async (scope: Scope) => {
    const locks = await scope.client();
    const inner = () => locks.getLock(scope.name).withLock((hold) => hold.fencingToken, { waitMs });
    let token = 0;
    const seen = await locks
      .getLock(scope.name)
      .withLock((hold) => ((token = hold.fencingToken), form(inner)));
    expect(seen).toBe(token);
  };
  scenario(`a call behind ${what} re-enters`, reenters(20_000));
  simulated(`a call behind ${what} re-enters`, reenters(5000));
}

for (const [what, form] of Object.entries(HIDDEN)) {
  scenario(`a call behind ${what} waits, and re-enters by hold.reenter`, async (scope) => {
    const lock = (await scope.client()).getLock(scope.name);
    await lock.withLock(async (hold) => {
      const nested = () => lock.withLock(({ fencingToken }) => fencingToken, { waitMs: 200 });
      const error = await form(nested).catch((error) => error);
      expect(error).toBeInstanceOf(LockTimeoutError);
      expect(await form(() => hold.reenter(({ fencingToken }) => fencingToken))).toBe(hold.fencingToken);
      expect(await form(() => hold.reenter(nested))).toBe(hold.fencingToken);
    });
  });
}

scenario('looking for the holder’s await leaves the settings of Error alone', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const settings = () => [Error.stackTraceLimit, Error.prepareStackTrace];
  const before = settings();
  expect(await lock.withLock(() => lock.withLock(settings))).toEqual(before);
});

contract(
  'parallel re-entries take turns, awaited or explicit',
  async (trial) => {
    const lock = await trial.lock();
    const critical = section();
    const limit = pLimit(3);
    await lock.withLock((hold) =>
      times(8, (index) =>
        index % 2 ? lock.withLock(critical.enter) : limit(() => hold.reenter(critical.enter)),
      ),
    );
    expect(critical).toMatchObject({ entries: 8, peak: 1 });
    expect(await trial.isFree()).toBe(true);
  },
  { needs: ['exclusive', 'reentrant'] },
);

scenario('parallel re-entries of a read hold run together', async (scope) => {
  const lock = (await scope.client()).getReadWriteLock(scope.name).readLock();
  let inside = 0;
  const read = () => (inside++, waitFor(() => inside === 4));
  await lock.withLock((hold) => times(4, (index) => (index % 2 ? lock.withLock(read) : hold.reenter(read))));
  expect(inside).toBe(4);
});

scenario('hold.reenter takes options, and passes on its function’s error', async (scope) => {
  const hold = await (await scope.client()).getLock(scope.name).lock();
  const [entered, done] = [gate(), gate()];
  const first = hold.reenter(() => (entered.open(), done.opened));
  await entered.opened;
  expect(await failureOf(hold.reenter(() => {}, { waitMs: 20 }))).toBeInstanceOf(LockTimeoutError);
  done.open();
  await first;
  const error = new Error('from the function');
  expect(await failureOf(hold.reenter(() => Promise.reject(error)))).toBe(error);
  await hold.unlock();
});
