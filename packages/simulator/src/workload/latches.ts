import type { Random } from '@redlatch/chaos';
import type { Client } from '../deployment.js';
import type { Workload } from './workload.js';

const COUNT = 3;
/** Ends the wait for a latch whose job died with its process. */
const TTL_MS = 3000;
const MAX_JOB_MS = 500;

/** Sets one latch after another, has any processes count each down, and waits for it. */
export async function awaitLatches(workload: Workload, client: Client, random: Random): Promise<void> {
  const { deployment } = workload;
  const { world, plan } = deployment;
  const { locks, recorder, host } = client;
  for (let serial = 1; !workload.isCalm; serial++) {
    const name = `latch:${host.name}:${serial}`;
    const latch = locks.getCountDownLatch(name);
    let id: string | undefined;
    try {
      deployment.record({ type: 'latch', name, at: world.now, count: COUNT, ttlMs: TTL_MS });
      if (!(await latch.trySetCount(COUNT, { ttlMs: TTL_MS }))) throw new Error(`${name} was set already`);
      for (let job = 0; job < COUNT; job++) {
        countDown(workload, random.pick(deployment.living), name, random.between(0, MAX_JOB_MS));
      }
      id = recorder.call({ kind: 'latch', names: [name] });
      await latch.wait();
      recorder.end(id, 'opened');
    } catch (error) {
      recorder.failed(error, id);
    }
    await host.sleep(Math.min(random.between(1, Math.ceil(plan.calmAt / 10)), plan.calmAt - world.now));
  }
}

function countDown(workload: Workload, client: Client, name: string, delayMs: number): void {
  const { locks, recorder, host } = client;
  workload.spawn(client, async () => {
    await host.sleep(delayMs);
    workload.deployment.record({ type: 'countDown', name, at: host.world.now });
    await locks
      .getCountDownLatch(name)
      .countDown()
      .catch((error: unknown) => recorder.failed(error));
  });
}
