import type { Leases } from '../leases/leases.js';
import type { Lease } from '../leases/lease.js';
import { LockLostError } from '../errors.js';
import { KINDS } from '../kinds.js';
import type { Hold } from './hold.js';

/** The read lease is taken before the write lease is released, so no writer can come between them. */
export async function downgrade(leases: Leases, hold: Hold, label: string | undefined): Promise<void> {
  hold.assertHeld();
  if (hold.target.kind.shared) return;
  const { clock } = leases.scheduler;
  const writing = hold.lease;
  const leaseMs = Math.max(Math.ceil(writing.expiresAt - clock.now()), hold.renews ? leases.watchdogMs : 0);
  const options = leases.options({ leaseMs, label }, 0);
  await new Promise((resolve, reject: (error: unknown) => void) => {
    const granted = (reading: Lease): void => {
      if (hold.isHeld() && hold.lease === writing) hold.moveTo(reading, leases.watchdogMs, resolve);
      else reading.release(clock.now(), resolve);
    };
    const failed = (error: unknown): void => {
      if (error instanceof LockLostError) writing.lose(error);
      reject(error);
    };
    const target = { ...hold.target, kind: KINDS.read };
    leases.acquire(
      target,
      options,
      { owner: writing.owner, holds: true },
      { granted, busy: resolve, failed },
    );
  });
  hold.assertHeld();
}
