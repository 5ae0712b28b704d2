import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { RedisAdapter } from 'redlatch';
import { createQueue } from '../queue.js';
import { confirmerCases } from './confirmer-cases.js';
import { startDeployment, type Deployment, type Topology } from './deployment.js';
import { lifetimeCases } from './lifetime-cases.js';
import { scriptCases } from './script-cases.js';
import { subscriberCases } from './subscriber-cases.js';
import { Trial, type Case } from './trial.js';

/** Where a case's client is to connect. */
export interface ConformanceTarget {
  /** The server, the Sentinels or the Cluster's nodes. */
  readonly nodes: [{ host: string; port: number }, ...{ host: string; port: number }[]];
  /** The primary's name; empty without Sentinel. */
  readonly sentinelName: string;
  /** For the data servers; the Sentinels need no login. */
  readonly username: string;
  readonly password: string;
  /** 0 in a Cluster. */
  readonly database: number;
}

export type ConformanceConnect = (
  target: ConformanceTarget,
) => Promise<{ adapter: RedisAdapter; close(): unknown }>;

export interface ConformanceSuite {
  /** Allow each a minute. Those started together run one after another. A case rejects if the adapter fails it. */
  readonly cases: { name: string; run(connect: ConformanceConnect): Promise<void> }[];
  /** Stops the servers, which the first case started. */
  stop(): Promise<void>;
}

/** Checks an adapter against the `RedisAdapter` contract on real servers, from any test runner. */
export function adapterConformance(topology: Topology): ConformanceSuite {
  let starting: Promise<Deployment> | undefined;
  const inTurn = createQueue();
  const cases = [...scriptCases, ...subscriberCases, ...confirmerCases, ...lifetimeCases];
  return {
    cases: cases
      .filter(({ topologies }) => topologies?.includes(topology) ?? true)
      .map((one) => ({
        name: one.name,
        run: (connect) =>
          inTurn(async () => runCase(one, topology, await (starting ??= startDeployment(topology)), connect)),
      })),
    async stop() {
      const deployment = await starting;
      starting = undefined;
      await deployment?.stop();
    },
  };
}

async function runCase(one: Case, topology: Topology, deployment: Deployment, connect: ConformanceConnect) {
  await deployment.ready();
  // So that a stall causes no failover. The case that wants one shortens it.
  await deployment.replaceAfter(15_000);
  const [username, password] = [`case-${randomUUID()}`, randomUUID()];
  for (const server of deployment.servers) {
    await server.command('ACL', 'SETUSER', username, 'on', `>${password}`, '~*', '&*', '+@all');
  }
  const client = await connect({
    nodes: deployment.entryPoints.map(({ host, port }) => ({ host, port })) as ConformanceTarget['nodes'],
    sentinelName: deployment.sentinelName ?? '',
    database: topology === 'cluster' ? 0 : 3,
    username,
    password,
  });
  let closing: Promise<unknown> | undefined;
  const trial = new Trial(deployment, username, client.adapter, async () => {
    await (closing ??= Promise.resolve(client.close()));
  });
  try {
    assert.equal(client.adapter.topology, topology);
    assert.ok(!client.adapter.address.includes(password), 'the address must not hold the password');
    await one.run(trial);
  } finally {
    await trial.end();
  }
}
