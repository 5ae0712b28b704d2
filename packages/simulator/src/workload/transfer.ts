import type { Claim } from '@redlatch/chaos';
import type { UnfencedHold } from 'redlatch';
import type { Client } from '../deployment.js';
import type { Workload } from './workload.js';

const TICKET_MS = 500;

/** Transfers a hold to `receiver`, which adopts it and unlocks it a little later. */
export async function transfer(
  workload: Workload,
  receiver: Client,
  hold: UnfencedHold,
  claim: Claim,
  fenced: boolean,
): Promise<void> {
  const { world } = workload.deployment;
  const { locks, recorder, host } = receiver;
  const sentAt = world.now;
  const ticket = await hold
    .transfer({ leaseMs: TICKET_MS })
    .finally(() => (workload.ticketsExpireAt = world.now + TICKET_MS));

  workload.spawn(receiver, async () => {
    const askedAt = world.now;
    const id = recorder.call(claim);
    try {
      await using adopted = await locks.adopt(ticket);
      // The ticket was still good, so nobody else may have had the lock on its way here.
      recorder.heldThroughout(claim, { from: sentAt, to: askedAt });
      recorder.granted(id, claim, adopted, fenced);
      await host.sleep(2);
      recorder.end(id, 'released');
    } catch (error) {
      recorder.failed(error, id);
    }
  });
}
