import { now } from '../engine/clock.js';
import type { Grant } from '../engine/grant.js';
import { toTerms } from '../engine/terms.js';
import { LockLostError } from '../errors.js';
import { KINDS } from '../kinds.js';
import type { SingleHold } from './single-hold.js';

/** The read grant is taken before the write grant is released, so no writer can come between them. */
export function downgrade(hold: SingleHold): Promise<unknown> {
  const { engine, grant: writing, label } = hold;
  const leaseMs = Math.max(Math.ceil(writing.expiresAt - now()), hold.renews ? engine.watchdogMs : 0);
  const terms = toTerms({ leaseMs, label }, 0, engine.watchdogMs);
  return new Promise((resolve, reject: (error: unknown) => void) => {
    const granted = (grant: Grant | undefined): void => {
      const reading = grant as Grant;
      if (hold.isHeld() && hold.grant === writing) hold.moveTo(reading, resolve);
      else reading.release(now(), resolve);
    };
    const failed = (error: unknown): void => {
      if (error instanceof LockLostError) writing.lose(error);
      reject(error);
    };
    const target = { ...hold.target, kind: KINDS.read };
    engine.acquire(
      target,
      terms,
      { owner: writing.owner, holds: true },
      { granted, refused: resolve, failed },
    );
  });
}
