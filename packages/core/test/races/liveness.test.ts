import { SCRIPT_SOURCE } from '../../src/store/script.generated.js';
import { List } from '../../src/runtime/list.js';
import { contract } from '../contract/kinds.js';
import { queued, range } from '../kinds/queue.js';
import { contention, failureOf, gate, nextTurn, simulated, sleep, times, waitFor } from '../support/index.js';
import { alone } from './alone.js';
import { openFailFast } from './fail-fast.js';

const isAttempt = ({ args }: { args: string[] }) => args.some((arg) => arg.includes('.acquire '));

for (const [where, servers] of [
  ['one server', 1],
  ['Redlock', 3],
] as const) {
  for (const labels of [
    ['a', 'a'],
    ['a', 'b'],
  ]) {
    simulated(
      `a caller that gives up leaves its place to the next of its process, on ${where}, labelled ${labels}`,
      async (scope) => {
        const [holder, later] = await times(2, () => scope.client());
        const busy = await scope.client();
        const held = await holder.getLock(scope.name).lock();
        const order: string[] = [];
        const cancel = new AbortController();
        const first = failureOf(busy.getLock(scope.name).lock({ label: labels[0], signal: cancel.signal }));
        await contention(busy);
        const second = busy.getLock(scope.name).withLock(() => order.push('second'), { label: labels[1] });
        // A quorum ranks waiters by the millisecond in which they came.
        await sleep(2);
        const third = later.getLock(scope.name).withLock(() => order.push('third'));
        await queued(holder, scope.name, 2);
        cancel.abort();
        await first;
        await held.unlock();
        await Promise.all([second, third]);
        expect(order).toEqual(['second', 'third']);
      },
      { servers },
    );
  }
}

simulated('a client with a backlog whose oldest callers keep timing out is served again', async (scope) => {
  const [busy, slow, ...others] = await times(6, () => scope.client());
  let running = true;
  const loops = others.map(async (locks) => {
    while (running) await locks.getLock(scope.name).withLock(() => sleep(20));
  });
  let served = 0;
  const ask = () =>
    busy
      .getLock(scope.name)
      .withLock(() => served++, { waitMs: 1000 })
      .catch(() => {});
  const load = async () => {
    for (; running; await sleep(5)) void ask();
  };
  loops.push(load());
  try {
    await slow.getLock(scope.name).withLock(() => sleep(1500));
    served = 0;
    await waitFor(() => served > 200, { timeoutMs: 2000, message: 'the busy client to be served' });
  } finally {
    running = false;
    await Promise.all(loops);
  }
});

simulated(
  'while attempts are stuck, a release still goes out, and the waiting ones merge or are dropped',
  async (scope) => {
    const { locks, connections, calls } = await scope.open();
    const held = await locks.getLock('held').lock();
    const { adapter } = connections[0];
    const [run, unstuck] = [adapter.run, gate()];
    adapter.run = async (call) => {
      const reply = await run(call);
      if (isAttempt(call)) await unstuck.opened;
      return reply;
    };

    const cancel = new AbortController();
    const attempts = [];
    for (const index of range(300)) {
      const unwanted = index >= 200;
      const lock = locks.getLock(`${unwanted ? 'unwanted' : 'wanted'} ${index}`);
      attempts.push(unwanted ? failureOf(lock.lock({ signal: cancel.signal })) : lock.lock());
      await nextTurn();
    }
    cancel.abort();
    await held.unlock();
    expect(await scope.keys('*:held')).toEqual([]);

    calls.length = 0;
    unstuck.open();
    await Promise.all(attempts);
    const sent = calls.filter(isAttempt);
    expect(sent).toHaveLength(2);
    expect(sent.flatMap(({ keys }) => keys).filter((key) => key.includes('unwanted'))).toEqual([]);
  },
);

contract('an attempt that arrives again after its caller has finished takes nothing', async (t) => {
  const { locks, connections } = await t.open();
  // An answer takes this long at least when the Redis client has had to send the attempt twice.
  for (const { adapter } of connections) {
    const { run } = adapter;
    adapter.run = (call) => run(call).finally(() => sleep(3));
  }
  await t.lockOf(locks).withLock(() => {});
  await waitFor(async () => (await t.keys(`*${t.name}*`)).length === 0);
  // A slow node of a quorum may have been asked to release before it had answered the attempt.
  await Promise.all(connections.map(({ raw }) => raw.ping()));
  await t.lockOf(locks, {}, `${t.prefix}-later`).withLock(() => {});
  for (const { adapter, calls } of connections) {
    const attempt = calls.find((call) => isAttempt(call) && call.keys.join().includes(t.name))!;
    await waitFor(() =>
      adapter.run(attempt).then(
        () => false,
        ({ message }) => message.startsWith('LATE'),
      ),
    );
  }
  expect(await t.keys(`*${t.name}*`)).toEqual([]);
});

simulated('fair waiters that gave up during a long outage leave the queue when it ends', async (scope) => {
  const holder = await scope.client();
  await holder.getFairLock(scope.name).lock();
  const { locks, proxies } = await openFailFast(scope);
  const cancel = new AbortController();
  const waits = times(10, () =>
    failureOf(locks.getFairLock(scope.name).lock({ leaseMs: 1000, signal: cancel.signal })),
  );
  await queued(locks, scope.name, 10);
  proxies[0].refuse();
  cancel.abort();
  await waits;
  // Longer than an attempt's own withdrawal is retried.
  await sleep(5600);
  proxies[0].heal();
  const [key] = await scope.keys(`*:${scope.name}`);
  await waitFor(async () => (await scope.command('HEXISTS', key, 'waiting'))[0] === 0);
});

alone('an unlock by owner does not make the producer look at its other holds', async (scope) => {
  const [producer, worker] = await times(2, () => scope.client());
  // A wait makes the producer listen, so that it hears of the unlock at once.
  const busy = await worker.getLock('busy').lock();
  await Promise.all([producer.getLock('busy').lock(), contention(producer).then(() => busy.unlock())]);
  await waitFor(
    async () => ((await scope.command('PUBSUB', 'CHANNELS', `${scope.prefix}*`))[0] as []).length > 0,
  );
  const hold = await producer.getLock(scope.name, { owner: 'job' }).lock();
  const scans = jest.spyOn(List.prototype, 'toArray');
  scope.defer(() => scans.mockRestore());
  await worker.getLock(scope.name, { owner: 'job' }).unlock();
  await waitFor(() => hold.signal.aborted, { timeoutMs: 8000 });
  // The producer has two leases.
  expect(scans.mock.results.filter(({ value }) => value.length > 1)).toEqual([]);
});

alone("a slow batch does not shorten a lone holder's lease when the first waiter comes", async (scope) => {
  await scope.ownServers();
  const holder = await scope.client();
  await holder.getLock(scope.name).lock({ leaseMs: 60_000 });
  const [key] = await scope.keys(`*:${scope.name}`);
  const expiresAt = Date.now() + Number((await scope.command('PTTL', key))[0]);

  // Imitates a server on which PTTL and TIME run on during a script, in a batch that has taken 5 s so far.
  const slowly = `local real, readings = redis, 0
    local redis = setmetatable({ pcall = function(command, ...)
      local reply = real.pcall(command, ...)
      if command == 'TIME' then
        readings = readings + 1
        if readings == 1 then reply[1] = reply[1] - 5 end
      end
      return reply
    end }, { __index = real })\n`;
  const { locks, connections } = await scope.open();
  const { adapter } = connections[0];
  const { run } = adapter;
  adapter.run = (call) => run({ ...call, command: 'EVAL', script: slowly + SCRIPT_SOURCE });
  await Promise.all([locks.getLock('first').tryLock(), locks.getLock(scope.name).tryLock()]);
  expect(Number((await scope.command('HGET', key, 'expires'))[0])).toBeGreaterThanOrEqual(expiresAt - 1);
});
