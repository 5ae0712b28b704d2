import type { Engine } from '../engine/engine.js';
import type { Grant } from '../engine/grant.js';
import { toTerms } from '../engine/terms.js';
import { LockLostError } from '../errors.js';
import { KINDS } from '../kinds.js';
import type { Hold } from './hold.js';

/** The read lease is taken before the write lease is released, so no writer can come between them. */
export async function downgrade(engine: Engine, hold: Hold, label: string | undefined): Promise<void> {
  hold.assertHeld();
  if (hold.target.kind.shared) return;
  const writing = hold.lease;
  const leaseMs = Math.max(
    Math.ceil(writing.expiresAt - engine.clock.now()),
    hold.renews ? engine.watchdogMs : 0,
  );
  const terms = toTerms(engine, { leaseMs, label }, 0, engine.watchdogMs);
  await new Promise((resolve, reject: (error: unknown) => void) => {
    const granted = (grant: Grant | undefined): void => {
      const reading = grant as Grant;
      if (hold.isHeld() && hold.lease === writing) hold.moveTo(reading, resolve);
      else reading.release(engine.clock.now(), resolve);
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
  hold.assertHeld();
}
