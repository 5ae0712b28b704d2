import type { LockOptions } from 'redlatch';
import type { Client } from '../deployment.js';
import type { Workload } from './workload.js';

const NAME = 'mutex:1';
const HOLD_MS = 20;
const LONG_HOLD_MS = 1500;
const WAIT_MS = 1000;

/**
 * All clients but one take a lock in a loop. The last gets a stream of calls with a deadline, however few of them it
 * serves. One long hold lets its backlog grow as old as that deadline.
 */
export function startBusy(workload: Workload): void {
  const { deployment } = workload;
  const { plan, world } = deployment;
  const random = deployment.randomFor('callers');
  const endAt = plan.calmAt + plan.recoveryMs + 100;
  let stalled = false;
  workload.locksUsed.set(NAME, ({ locks }) => locks.getLock(NAME));

  const loopHoldMs = (): number => {
    if (stalled || world.now < plan.calmAt - LONG_HOLD_MS) return HOLD_MS;
    stalled = true;
    return plan.calmAt - world.now;
  };
  for (let count = 1; count < plan.processes; count++) {
    const client = deployment.startClient();
    workload.spawn(client, async () => {
      while (world.now < endAt) await call(client, loopHoldMs, {});
    });
  }

  const busy = deployment.startClient();
  const intervalMs = random.between(5, 15);
  workload.spawn(busy, async () => {
    while (world.now < endAt) {
      workload.spawn(busy, () => call(busy, () => 1, { waitMs: WAIT_MS }));
      await busy.host.sleep(intervalMs);
    }
  });
}

async function call(
  { locks, recorder, host }: Client,
  holdMs: () => number,
  options: LockOptions,
): Promise<void> {
  const claim = { kind: 'lock', names: [NAME] };
  const id = recorder.call(claim, options.waitMs);
  try {
    await locks.getLock(NAME).withLock(async (hold) => {
      recorder.granted(id, claim, hold, true);
      await host.sleep(holdMs());
      recorder.end(id, 'released');
    }, options);
  } catch (error) {
    recorder.failed(error, id);
  }
}
