import { setTimeout as sleep } from 'node:timers/promises';
import type { UnfencedHold } from 'redlatch';
import { now } from '../history.js';
import type { Claim } from '../history.js';
import { WATCHDOG_MS } from '../plan.js';
import type { Context } from './task.js';

const POLL_MS = 5;

interface Parcel {
  ticket: string;
  /** Its parent is the call whose hold was transferred. */
  claim: Claim;
  fenced: boolean;
  sentAt: number;
}

/** Transfers the hold to whichever process takes the next ticket. */
export async function sendTicket(
  { store }: Context,
  hold: UnfencedHold,
  claim: Claim,
  fenced: boolean,
): Promise<void> {
  const sentAt = now();
  const parcel: Parcel = { ticket: await hold.transfer({ leaseMs: WATCHDOG_MS }), claim, fenced, sentAt };
  await store.postJobs('tickets', [JSON.stringify(parcel)]);
}

/** Adopts the next ticket, if there is one, and unlocks it a little later. */
export async function adoptTicket({ locks, recorder, store }: Context): Promise<void> {
  const job = await store.takeJob('tickets');
  if (job === null) return sleep(POLL_MS);
  const { ticket, claim, fenced, sentAt } = JSON.parse(job) as Parcel;
  const askedAt = now();
  const id = recorder.call(claim);
  try {
    await using hold = await locks.adopt(ticket);
    // The ticket was still good, so nobody else may have had the lock on its way here.
    recorder.heldThroughout(claim, { from: sentAt, to: askedAt });
    recorder.granted(id, claim, hold, fenced);
    await sleep(2);
    recorder.end(id, 'released');
    await recorder.journal.written();
  } catch (error) {
    recorder.failed(error, id);
  }
}
