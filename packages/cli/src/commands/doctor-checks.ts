import { randomUUID } from 'node:crypto';
import { answered, type Deployment } from '../redis/connect.js';
import type { Connection, Server } from '../redis/driver.js';

export type Verdict =
  { status: 'ok'; detail: string } | { status: 'warn' | 'fail'; detail: string; fix: string };

export interface Subject {
  server: Server;
  connection: Connection;
  deployment: Deployment;
  prefix: string;
}

export interface Check {
  name: string;
  run(subject: Subject): Promise<Verdict>;
  /** What it means, and what to change, if the server refuses the check's commands. */
  ifRefused: { status: 'warn' | 'fail'; fix(prefix: string): string };
}

const SLOW_MS = 10;
const SKEWED_MS = 1000;
const PINGS = 9;

const ok = (detail: string): Verdict => ({ status: 'ok', detail });
const warn = (detail: string, fix: string): Verdict => ({ status: 'warn', detail, fix });
const fail = (detail: string, fix: string): Verdict => ({ status: 'fail', detail, fix });
const needs = (rule: string): Check['ifRefused'] => ({
  status: 'warn',
  fix: () => `Grant the user ${rule} so that this can be checked.`,
});

async function info(server: Server, section: string): Promise<(field: string) => string | undefined> {
  const text = String(await answered(server.command('INFO', section)));
  return (field) => new RegExp(`^${field}:(.*)$`, 'm').exec(text)?.[1];
}

async function latency({ server }: Subject): Promise<Verdict> {
  const times = [];
  for (let ping = 0; ping < PINGS; ping++) {
    const start = performance.now();
    await answered(server.command('PING'));
    times.push(performance.now() - start);
  }
  const median = times.sort((a, b) => a - b)[PINGS >> 1] ?? 0;
  const detail = `median round trip ${median.toFixed(1)} ms`;
  return median < SLOW_MS
    ? ok(detail)
    : warn(
        detail,
        'Each lock costs two round trips. Move Redis nearer, and look in SLOWLOG for what delays it.',
      );
}

async function eviction({ server }: Subject): Promise<Verdict> {
  const field = await info(server, 'memory');
  const policy = field('maxmemory_policy') ?? 'not reported';
  const detail = `maxmemory-policy is ${policy}`;
  const fix = 'Set maxmemory-policy to noeviction, or keep locks on a server of their own.';
  if (policy === 'noeviction') return ok(detail);
  return Number(field('maxmemory')) > 0
    ? fail(`${detail}: a full server deletes held locks`, fix)
    : warn(`${detail}: held locks can be evicted once there is a memory limit`, fix);
}

async function persistence({ server, deployment }: Subject): Promise<Verdict> {
  if ((await info(server, 'persistence'))('aof_enabled') === '1') return ok('the append-only file is on');
  if (deployment.redlock)
    return ok('no append-only file; a node that restarts empty sits out its old leases');
  return warn(
    'no append-only file: a restart forgets locks that are still in use',
    'Set appendonly yes (with appendfsync always to lose none), and check fencing tokens where you write.',
  );
}

async function replicas({ server, connection, deployment }: Subject): Promise<Verdict> {
  const field = await info(server, 'replication');
  if (field('role') !== 'master') return fail('this server is a replica', 'Point --url at the primary.');
  const count = Number(field('connected_slaves'));
  const detail = `${String(count)} connected`;
  if (deployment.redlock && count > 0) {
    return warn(detail, 'Never promote a replica of a Redlock node: it may lack the latest grants.');
  }
  return count === 0 && connection.adapter.topology !== 'standalone'
    ? warn(
        `${detail}: nothing can take over from this primary`,
        'Add a replica, or bring back the one that is down.',
      )
    : ok(detail);
}

async function clock({ server }: Subject): Promise<Verdict> {
  const sent = Date.now();
  const [seconds, micros] = (await answered(server.command('TIME'))) as [string, string];
  const serverMs = Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
  // Only what the round trip cannot explain counts as skew.
  const skew = Math.max(0, sent - serverMs, serverMs - Date.now());
  const detail = `${String(skew)} ms from this machine's`;
  return skew < SKEWED_MS
    ? ok(detail)
    : warn(
        detail,
        'Run NTP on every machine. After a failover or data loss, tokens rise only if clocks agree.',
      );
}

async function scanning({ server }: Subject): Promise<Verdict> {
  await answered(server.command('SCAN', '0', 'COUNT', '1'));
  return ok('may scan for locks');
}

async function wakeUps({ server, connection, prefix }: Subject): Promise<Verdict> {
  const channel = `${prefix}:wake:${randomUUID()}`;
  await answered(server.command('PUBLISH', channel, ''));
  const subscriber = connection.adapter.openSubscriber({
    onMessage: () => undefined,
    onResubscribed: () => undefined,
  });
  await answered(subscriber.subscribe(channel, false)).finally(() => {
    subscriber.close();
  });
  return ok('may publish and subscribe');
}

async function locking({ deployment }: Subject): Promise<Verdict> {
  const lock = deployment.locks.getLock(`redlatch-doctor:${randomUUID()}`);
  const hold = await lock.lock({ waitMs: 0, label: 'redlatch doctor' });
  await hold.extend(60_000);
  await hold.unlock();
  return ok('took, renewed and released a lock');
}

export const SERVER_CHECKS: Check[] = [
  { name: 'latency', run: latency, ifRefused: needs('+ping') },
  { name: 'eviction', run: eviction, ifRefused: needs('+info') },
  { name: 'persistence', run: persistence, ifRefused: needs('+info') },
  { name: 'replicas', run: replicas, ifRefused: needs('+info') },
  { name: 'clock', run: clock, ifRefused: needs('+time') },
  {
    name: 'acl-scan',
    run: scanning,
    ifRefused: { status: 'warn', fix: () => 'Grant the user +scan, or locks cannot be listed.' },
  },
  {
    name: 'acl-channels',
    run: wakeUps,
    ifRefused: {
      status: 'warn',
      fix: (prefix) =>
        `Grant the user &${prefix}:* +@pubsub, or waiters notice a release up to a second late.`,
    },
  },
];

export const LOCKING_CHECK: Check = {
  name: 'acl-locks',
  run: locking,
  ifRefused: {
    status: 'fail',
    fix: (prefix) =>
      `Use a writable primary, and grant the user ~${prefix}:* +@scripting +@read +@write +time +info +wait.`,
  },
};
