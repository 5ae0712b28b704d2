// However many hold or await a lock, no script may block Redis for long. Work is counted, since time would be unsteady.
import type { Hold, RedisAdapter } from 'redlatch';
import { SCRIPT_SOURCE } from '../../src/store/script.generated.js';
import { alone } from '../races/alone.js';
import { simulated, sleep, times, waitFor, type Scope } from '../support/index.js';
import { queued } from './queue.js';

const READERS = 10_000;
/** Commands and parsed records in one script. One visit to each of the readers would be 30,000. */
const MAX_WORK = 6000;
const OPTIONS = { drivers: ['ioredis'] as const };

const METERED = `local work, real, strings = 0, redis, string
  local function count(run) return function(...) work = work + 1 return run(...) end end
  local redis = setmetatable({ call = count(real.call) }, { __index = real })
  local string = setmetatable({ match = count(strings.match) }, { __index = strings })
  local reply = (function() ${SCRIPT_SOURCE} end)()
  return type(reply) == 'string' and work .. ' ' .. reply or reply`;

/** A client whose scripts count their work. */
async function openMetered(scope: Scope) {
  const [sha] = (await scope.command('SCRIPT', 'LOAD', METERED)) as string[];
  const { locks, connections } = await scope.open({ watchdogMs: 300_000 });
  const { adapter } = connections[0];
  const { run } = adapter;
  const meter = { most: 0 };
  adapter.run = async (call) => {
    const reply = await run({ ...call, command: 'EVALSHA', script: sha });
    meter.most = Math.max(meter.most, parseInt(reply));
    return reply.slice(reply.indexOf(' ') + 1);
  };
  return { locks, adapter, meter };
}

/** Sends one request for each id, all in one script. Resolves to the reply of each. */
async function ask(adapter: RedisAdapter, key: string, request: string, ids = ['']): Promise<string[]> {
  const args = ['prefix', '{}', request, String(ids.length), ...ids];
  const reply = await adapter.run({ command: 'EVAL', script: SCRIPT_SOURCE, keys: ids.map(() => key), args });
  return reply.split('\n').slice(1);
}

/** Resolves to the ids of the holders. `between` runs after each page. */
async function readPages(adapter: RedisAdapter, key: string, between: (ids: string[]) => unknown) {
  const seen = new Set<string>();
  for (let cursor: string | undefined = ''; cursor !== undefined;) {
    const [line] = await ask(adapter, key, 'lock.inspect {}', [cursor]);
    const page = JSON.parse(line.slice('state '.length));
    const ids = page[0].map(([id]: string[]) => id);
    for (const id of ids) seen.add(id);
    cursor = page[4];
    await between(ids);
  }
  return seen;
}

alone(
  '10,000 readers are admitted, asked about, listed and swept, with little work in any script',
  async (scope) => {
    const { name } = scope;
    const { locks, adapter, meter } = await openMetered(scope);
    const { readLock, writeLock } = locks.getReadWriteLock(name);
    const writing = await writeLock().lock();
    const [key] = await scope.keys(`*:${name}`);
    const readers = times(READERS, () => readLock().lock());
    await queued(locks, name, READERS);
    await writing.unlock();
    const holds = await readers;
    expect(meter.most).toBeLessThan(MAX_WORK);

    const hundred = Array(100).fill('');
    expect(await times(100, () => readLock().isLocked())).toEqual(Array(100).fill(true));
    expect(await times(100, () => writeLock().isLocked())).toEqual(Array(100).fill(false));
    expect(await readLock().remainTimeToLive()).toBeGreaterThan(200_000);
    await ask(adapter, key, 'lock.inspect {}', hundred);
    expect((await locks.inspect(name)).holders).toHaveLength(READERS);
    expect(meter.most).toBeLessThan(MAX_WORK);

    // The last holder of each page leaves, unless it is the one that must stay, and no other may be missed for that.
    const byId = new Map(holds.slice(1).map((hold) => [hold.owner, hold]));
    const seen = await readPages(adapter, key, (ids) => byId.get(ids.at(-1)!)?.unlock());
    expect(seen.size).toBe(READERS);
    expect(meter.most).toBeLessThan(MAX_WORK);

    // All but one have died.
    const endLeases = `local fields = redis.call('HGETALL', KEYS[1])
      for at = 1, #fields, 2 do
        if string.sub(fields[at], 1, 2) == 'h:' and fields[at] ~= ARGV[1] then
          redis.call('HSET', KEYS[1], fields[at], (string.gsub(fields[at + 1], '^(%d+ %d+) %d+', '%1 1')))
        end
      end
      -- A sweep that is half done would not look again at the holders that it has passed.
      redis.call('HDEL', KEYS[1], 'cursor', 'soonest')
      return redis.call('HSET', KEYS[1], 'sweep', 1)`;
    await scope.command('EVAL', endLeases, '1', key, `h:${holds[0].owner}`);
    const writer = writeLock().lock();
    await waitFor(async () => (await scope.command('HGET', key, 'shared'))[0] === '1');
    await holds[0].unlock();
    await writer;
    expect(meter.most).toBeLessThan(MAX_WORK);
  },
  OPTIONS,
);

simulated(
  'a sweep of several calls finds each expired holder, though others leave meanwhile',
  async (scope) => {
    const options = { permits: 700 };
    const [locks, child] = [await scope.client(), await scope.spawn()];
    const semaphore = locks.getSemaphore(scope.name, options);
    const live = new Map<string, Hold>();
    for (let hundred = 0; hundred < 7; hundred++) {
      for (const leaseMs of [1000, 3000])
        await child.lock({ kind: 'semaphore', name: scope.name, options }, { leaseMs });
      for (const hold of await times(98, () => semaphore.lock())) live.set(hold.owner, hold);
    }
    await child.kill();
    const [key] = await scope.keys(`*:${scope.name}`);
    await sleep(1100);
    expect(await semaphore.tryLock({ permits: 7 })).toBeNull();
    const [cursor] = (await scope.command('HGET', key, 'cursor')) as string[];
    await live.get(cursor)!.unlock();
    // Its permit, and those of the seven shorter leases; then those of the seven longer ones.
    await semaphore.lock({ permits: 8, waitMs: 100 });
    await semaphore.lock({ permits: 7, waitMs: 2200 });
    expect(await semaphore.tryLock()).toBeNull();
  },
);

for (const [kind, take] of Object.entries({
  lock: (scope: Scope, locks) => locks.getLock(scope.name),
  simple: (scope: Scope, locks) => locks.getSimpleLock(scope.name),
  redisson: (scope: Scope, locks) => locks.getRedissonLock(scope.name),
})) {
  alone(
    `${kind}.status gives the lease that is left, and -2 for a free name`,
    async (scope) => {
      const [locks, { adapter }] = [await scope.client(), await scope.connect()];
      const hold = await take(scope, locks).lock({ leaseMs: 600_000 });
      const [key] = await scope.keys(`*${scope.name}`);
      const status = async () =>
        Number((await ask(adapter, key, `${kind}.status {}`))[0].slice('ok '.length));
      expect(await status()).toBeGreaterThan(500_000);
      expect(await status()).toBeLessThanOrEqual(600_000);
      if (kind !== 'lock') {
        await scope.command('PERSIST', key);
        expect(await status()).toBe(-1);
      }
      await hold.unlock();
      expect(await status()).toBe(-2);
    },
    OPTIONS,
  );
}

simulated('status counts one side of a read-write lock, and no place that is only kept', async (scope) => {
  const [locks, child, { adapter }] = [await scope.client(), await scope.spawn(), await scope.connect()];
  const { readLock, writeLock } = locks.getReadWriteLock(scope.name, { owner: 'job' });
  const holds = [await writeLock().lock({ leaseMs: 10_000 }), await readLock().lock({ leaseMs: 20_000 })];
  const [key] = await scope.keys(`*:${scope.name}`);
  const status = async (fields: string) => (await ask(adapter, key, `lock.status ${fields}`))[0];
  const sides = () => Promise.all(['{"side":"write"}', '{"side":"read"}', '{}'].map(status));
  expect((await sides()).join()).toMatch(/^ok 99\d\d,ok 199\d\d,ok 199\d\d$/);
  void child.lock({ kind: 'write', name: scope.name });
  await queued(locks, scope.name, 1);
  await child.kill();
  for (const hold of holds) await hold.unlock();
  expect(await sides()).toEqual(['ok -2', 'ok -2', 'ok -2']);
});
