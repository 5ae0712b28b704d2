import { context, metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { ioredisAdapter } from '@redlatch/ioredis';
import { instrumentLocks } from '@redlatch/opentelemetry';
import { startRedis, waitFor, type RedisServer } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { createLockClient, type LockClient } from 'redlatch';

class OnDemandReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

let server: RedisServer;
let redis: Redis;
let locks: LockClient;
let exporter: InMemorySpanExporter;
let reader: OnDemandReader;
let providers: { tracerProvider: BasicTracerProvider; meterProvider: MeterProvider };

beforeAll(async () => {
  server = await startRedis();
  redis = new Redis(server.url);
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
});
beforeEach(() => {
  locks = createLockClient({ redis: ioredisAdapter(redis), watchdogMs: 4500 });
  exporter = new InMemorySpanExporter();
  reader = new OnDemandReader();
  providers = {
    tracerProvider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
    meterProvider: new MeterProvider({ readers: [reader] }),
  };
});
afterEach(async () => {
  await locks.close();
  trace.disable();
  metrics.disable();
});
afterAll(async () => {
  context.disable();
  redis.disconnect();
  await server.stop();
});

const spans = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);
const ms = ([seconds, nanos]: [number, number]) => seconds * 1000 + nanos / 1e6;
async function points(name: string): Promise<any[]> {
  const { scopeMetrics } = (await reader.collect()).resourceMetrics;
  const all = scopeMetrics.flatMap((scope) => scope.metrics);
  return all.find(({ descriptor }) => descriptor.name === name)?.dataPoints ?? [];
}

test("contending callers' wait and hold spans nest under their own spans", async () => {
  instrumentLocks(locks, providers);
  const tracer = providers.tracerProvider.getTracer('app');
  const requests = await Promise.all(
    ['a', 'b', 'c'].map((label) =>
      tracer.startActiveSpan('request', async (span) => {
        const lock = locks.getFairLock('order:1');
        const token = await lock.withLock((hold) => redis.ping().then(() => hold.fencingToken), { label });
        span.end();
        return { label, token, id: span.spanContext().spanId };
      }),
    ),
  );
  for (const { label, token, id } of requests) {
    const common = { 'redlatch.name': 'order:1', 'redlatch.kind': 'fair', 'redlatch.label': label };
    expect(exporter.getFinishedSpans().filter((span) => span.parentSpanContext?.spanId === id)).toMatchObject(
      [
        { name: 'redlatch.wait', attributes: { ...common, 'redlatch.outcome': 'acquired' } },
        {
          name: 'redlatch.hold',
          attributes: { ...common, 'redlatch.outcome': 'released', 'redlatch.fencing_token': token },
          status: { code: SpanStatusCode.UNSET },
        },
      ],
    );
  }
});

test('spans and histograms cover the wait and the hold', async () => {
  instrumentLocks(locks, providers);
  const started = performance.now();
  const hold = await locks.getLock('a').lock();
  await locks.getLock('a').tryLock({ waitMs: 200 });
  await hold.unlock();
  const elapsed = performance.now() - started;

  const timedOut = spans('redlatch.wait')[1];
  expect(timedOut).toMatchObject({
    attributes: { 'redlatch.outcome': 'timed_out' },
    status: { code: SpanStatusCode.UNSET },
  });
  const [, waited] = await points('redlatch.wait.duration');
  const [held] = await points('redlatch.hold.duration');
  const spanned = [timedOut, spans('redlatch.hold')[0]].map(({ duration }) => ms(duration));
  for (const duration of [...spanned, waited.value.sum * 1000, held.value.sum * 1000]) {
    expect(duration).toBeGreaterThan(190);
    expect(duration).toBeLessThan(elapsed + 5);
  }
  expect(await points('redlatch.contentions')).toMatchObject([{ value: 1 }]);
});

test('a failed wait, failed renewals and a loss are errors', async () => {
  instrumentLocks(locks, providers);
  const hold = await locks.getLock('a').lock();
  await expect(locks.getSemaphore('a', { permits: 1 }).lock()).rejects.toThrow();
  await server.command('ACL', 'SETUSER', 'default', '-@scripting');
  await waitFor(() => hold.signal.aborted).finally(() =>
    server.command('ACL', 'SETUSER', 'default', '+@all'),
  );

  const failure = (outcome: string, type: string) => ({
    attributes: { 'redlatch.outcome': outcome, 'error.type': type },
    status: { code: SpanStatusCode.ERROR },
    events: [{ name: 'exception' }],
  });
  expect(spans('redlatch.wait')[1]).toMatchObject(failure('failed', 'LOCK_CONFLICT'));
  expect(spans('redlatch.hold')).toMatchObject([failure('lost', 'LOCK_LOST')]);
  expect(await points('redlatch.losses')).toMatchObject([{ value: 1 }]);
  expect(await points('redlatch.holds.active')).toMatchObject([{ value: 0 }]);
  expect((await points('redlatch.renewal.failures'))[0].value).toBeGreaterThan(0);
});

test('500 names make one series, through the global providers', async () => {
  trace.setGlobalTracerProvider(providers.tracerProvider);
  metrics.setGlobalMeterProvider(providers.meterProvider);
  instrumentLocks(locks);
  const holds = await Promise.all(Array.from({ length: 500 }, (_, i) => locks.getLock(`order:${i}`).lock()));
  expect(await points('redlatch.holds.active')).toMatchObject([{ value: 500 }]);
  await Promise.all(holds.map((hold) => hold.unlock()));

  const series = await points('redlatch.hold.duration');
  expect(series.map(({ attributes, value }) => [attributes, value.count])).toEqual([
    [{ 'redlatch.kind': 'lock', 'redlatch.outcome': 'released' }, 500],
  ]);
  expect(spans('redlatch.hold')).toHaveLength(500);
});

test('groupOf splits the series', async () => {
  instrumentLocks(locks, { ...providers, groupOf: (name) => name.split(':')[0] });
  for (const name of ['order:1', 'order:2', 'user:1']) await locks.getLock(name).lock();
  expect(await points('redlatch.holds.active')).toMatchObject([
    { attributes: { 'redlatch.group': 'order' }, value: 2 },
    { attributes: { 'redlatch.group': 'user' }, value: 1 },
  ]);
});

test('holds that straddle the start or the stop leave no open span and no count', async () => {
  const earlier = await locks.getLock('earlier').lock();
  const stop = instrumentLocks(locks, providers);
  await earlier.unlock();
  const later = await locks.getLock('later').lock();
  stop();
  await later.unlock();
  await locks.getLock('unseen').lock();

  expect(spans('redlatch.hold')).toMatchObject([{ attributes: { 'redlatch.outcome': 'unobserved' } }]);
  expect(spans('redlatch.wait')).toHaveLength(1);
  expect(await points('redlatch.holds.active')).toMatchObject([{ value: 0 }]);
});
