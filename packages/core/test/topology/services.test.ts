// What hosted services, compatible servers and proxies do differently, imposed on real Redis.
import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { startCluster, startReplicated, type RedisServer } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { createLockClient, LockUnavailableError, type RedisAdapter, type ScriptCall } from 'redlatch';
import { SCRIPT_SOURCE } from '../../src/store/script.generated.js';
import { expectRising, getters, renewed, scenario, times, waitFor, type Scope } from '../support/index.js';

/** One address for whichever server is the primary. Connections stay where they were opened. */
async function movableAddress(scope: Scope, target: { host: string; port: number }) {
  const listener = createServer((client) =>
    pipeline(client, connect(target.port, target.host), client, () => {}),
  );
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  scope.defer(() => listener.close());
  return {
    url: `redis://127.0.0.1:${(listener.address() as AddressInfo).port}`,
    moveTo: (next: typeof target) => (target = next),
  };
}

async function offsetOf(server: RedisServer): Promise<string> {
  return /master_repl_offset:(\d+)/.exec((await server.command('INFO', 'replication')) as string)![1];
}

/** Makes every reply that the script gets from `INFO` lack `pattern`. */
function withoutInInfo(adapter: RedisAdapter, pattern: string): RedisAdapter {
  const script = `
    local real = redis
    local redis = setmetatable({ pcall = function(command, ...)
      local reply = real.pcall(command, ...)
      return command == 'INFO' and string.gsub(reply, '${pattern}', '') or reply
    end }, { __index = real })
    ${SCRIPT_SOURCE}`;
  const altered = (call: ScriptCall): ScriptCall => ({ ...call, command: 'EVAL', script });
  return {
    ...adapter,
    run: (call) => adapter.run(altered(call)),
    openConfirmer() {
      const confirmer = adapter.openConfirmer();
      return {
        run: (call, ...rest) => confirmer.run(altered(call), ...rest),
        close: () => confirmer.close(),
      };
    },
  };
}

scenario('locking on a lone server adds nothing to its count of errors', async (scope) => {
  const [server] = await scope.ownServers();
  const locks = await scope.client({ watchdogMs: 4500 });
  await server.command('CONFIG', 'RESETSTAT');
  await locks.getLock(scope.name).withLock(renewed);
  expect(await server.command('INFO', 'errorstats')).not.toContain('errorstat_');
});

scenario('a replica that is listed without an offset, as by Dragonfly, must confirm', async (scope) => {
  const set = await startReplicated();
  scope.defer(() => set.stop());
  const { adapter } = await scope.connect(set.primary.url);
  await using locks = createLockClient({
    redis: withoutInInfo(adapter, ',offset=%d+'),
    replicaTimeoutMs: 50,
  });
  set.replicas[0].pause();
  await expect(locks.getLock(scope.name).tryLock()).rejects.toThrow('0 of 1 required replicas');
});

for (const confirmations of ['auto', 0] as const) {
  scenario(
    `a hold is kept when its primary is demoted before the address moves, with replicas: ${confirmations}`,
    async (scope) => {
      const { primary, replicas, stop } = await startReplicated();
      scope.defer(stop);
      const [successor] = replicas;
      const address = await movableAddress(scope, primary);
      await using locks = createLockClient({
        redis: (await scope.connect(address.url)).adapter,
        replicas: confirmations,
      });
      const lock = locks.getLock(scope.name);
      // A first attempt is sent twice, which stores it in the form of a contended lock.
      await lock.withLock(() => {}, { waitMs: 20_000 });
      const hold = await lock.lock({ waitMs: 20_000 });

      await waitFor(async () => (await offsetOf(successor)) === (await offsetOf(primary)));
      await successor.command('REPLICAOF', 'NO', 'ONE');
      await primary.command('REPLICAOF', successor.host, String(successor.port));
      await expect(hold.extend(60_000)).rejects.toThrow('READONLY');
      address.moveTo(successor);
      await waitFor(() => hold.extend(60_000).then(() => true), { timeoutMs: 15_000 });
      await hold.unlock();
      expectRising([hold.fencingToken, (await lock.lock({ waitMs: 20_000 })).fencingToken]);
    },
  );
}

scenario('a Cluster is recognised behind a proxy that says ERR CROSSSLOT', async (scope) => {
  const cluster = await startCluster({ primaries: 1 });
  scope.defer(() => cluster.stop());
  const { adapter } = await scope.connect(cluster.servers[0].url);
  const reword = (error: Error) => Promise.reject(new Error(error.message.replace(/^CROSSSLOT/, 'ERR $&')));
  await using locks = createLockClient({
    redis: { ...adapter, run: (call) => adapter.run(call).catch(reword) },
  });
  expect(await times(8, (index) => locks.getLock(`${index}`).withLock(() => index))).toEqual([
    0, 1, 2, 3, 4, 5, 6, 7,
  ]);
});

scenario('a proxy that refuses WAIT with no error code, as Envoy does, is recognised', async (scope) => {
  const set = await startReplicated();
  scope.defer(() => set.stop());
  const { adapter } = await scope.connect(set.primary.url);
  const warnings = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const openConfirmer = () => {
    const confirmer = adapter.openConfirmer();
    const run = async (call: ScriptCall, replicas: number, timeoutMs: number) => ({
      reply: (await confirmer.run(call, 0, timeoutMs)).reply,
      acknowledged: replicas > 0 ? new Error("unsupported command 'WAIT'") : 0,
    });
    return { run, close: () => confirmer.close() };
  };
  await using locks = createLockClient({ redis: { ...adapter, openConfirmer } });
  expect(await locks.getLock(scope.name).withLock(() => 'entered', { waitMs: 10_000 })).toBe('entered');
  expect(warnings.mock.calls.join()).toContain('refuses WAIT (unsupported command');
});

scenario(
  "a plain client's unlock reaches the channel on which Redisson waits in a Cluster",
  async (scope) => {
    const cluster = await startCluster({ primaries: 1 });
    scope.defer(() => cluster.stop());
    const [server] = cluster.servers;
    const java = new Redis(server.url);
    scope.defer(() => java.disconnect());
    const [hasShardChannels] = (await server.command('COMMAND', 'INFO', 'SSUBSCRIBE')) as unknown[];
    const channel = 'redisson_lock__channel:{order}';
    await (hasShardChannels ? java.ssubscribe(channel) : java.subscribe(channel));
    const heard: string[] = [];
    java.on(hasShardChannels ? 'smessage' : 'message', (...words: string[]) => heard.push(...words));

    await using locks = createLockClient({ redis: (await scope.connect(server.url)).adapter });
    await locks.getRedissonLock('order').withLock(() => {});
    await waitFor(() => heard.length > 0);
    expect(heard).toEqual([channel, '0']);
  },
);

scenario('where TIME is refused, every kind of lock excludes, hands over and keeps time', async (scope) => {
  const [server] = await scope.ownServers();
  await server.command('ACL', 'SETUSER', 'default', '-time');
  const [mine, theirs] = await times(2, () => scope.client());
  const [hasExpiryTime] = (await server.command('COMMAND', 'INFO', 'PEXPIRETIME')) as unknown[];
  if (!hasExpiryTime) {
    await expect(mine.getLock(scope.name).tryLock()).rejects.toBeInstanceOf(LockUnavailableError);
    return expect(await scope.keys(`*${scope.name}`)).toEqual([]);
  }

  for (const [kind, get] of Object.entries(getters)) {
    const name = `${scope.name} ${kind}`;
    const getRival = kind === 'read' ? getters.write : get;
    const before = Date.now();
    const hold = await get(mine, name).lock();
    expect(await getRival(theirs, name).tryLock()).toBeNull();
    const waiting = getRival(theirs, name).lock();
    await hold.unlock();
    const next = await waiting;
    if (kind !== 'simple') {
      expectRising([hold.fencingToken, next.fencingToken]);
      const [{ since }] = (await getRival(theirs, name).inspect()).holders;
      expect([since >= before - 1, since <= Date.now() + 1]).toEqual([true, true]);
    }
    await next.unlock();
    expect(await get(mine, name).isLocked()).toBe(false);
  }
  expect(await server.command('PTTL', `${scope.prefix}:ledger`)).toBe(-1);
});
