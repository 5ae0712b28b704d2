import type { Workload } from '../workload/workload.js';
import type { Violation } from './violation.js';

/** Longer than a client waits before it sends a failed release again, and well short of a lease. */
const GRACE_MS = 400;

/** To be called once all callers have finished. When the network has drained too, every name must be free. */
export async function findOrphans(workload: Workload): Promise<Violation[]> {
  const { deployment } = workload;
  const { world, network, plan, entries } = deployment;
  const drainedAt = Math.max(network.drainedAt, world.now, workload.ticketsExpireAt);
  // A killed process rightly keeps its locks for a lease. Its last request arrives about when the faults stop.
  const killed = entries.some(({ type }) => type === 'exit');
  await world.sleep(
    Math.max(drainedAt, killed ? plan.calmAt + 2 * plan.watchdogMs : 0) + GRACE_MS - world.now,
  );

  // Nobody is left to withdraw a late request of a killed process, so that too keeps its lock for a lease.
  if (network.killedHeardAt > 0)
    await world.sleep(Math.max(network.killedHeardAt + plan.watchdogMs + GRACE_MS - world.now, 0));

  const observer = deployment.startClient();
  const found = await Promise.all(
    [...workload.locksUsed].map(async ([name, lockOf]): Promise<Violation[]> => {
      const leftMs = await lockOf(observer).remainTimeToLive();
      const detail = `${name} has no caller at ${world.now.toFixed(1)}, yet is taken for ${leftMs} ms more`;
      return leftMs === -2 ? [] : [{ kind: 'orphaned-lock', detail }];
    }),
  );
  return found.flat();
}
