import type { WaiterInfo } from '../api.js';
import type { Engine } from '../engine/engine.js';
import type { Refusal } from '../engine/failures.js';
import type { Terms } from '../engine/terms.js';
import type { Alarm } from '../engine/watchdog.js';
import { LockTimeoutError, quote, warn } from '../errors.js';
import type { BaseHold } from './base-hold.js';

const SELF_WAIT_MS = 3000;
const SELF_WAIT =
  'It was taken through this same lock object. If by the same caller, that caller waits for itself: ' +
  'lock() re-enters only inside asOwner() or withLock().';

const warned = new WeakSet<Engine>();

function describe({ owner, host, pid, label }: WaiterInfo): string {
  const place = host === undefined ? '' : ` on ${quote(host)}, pid ${String(pid)}`;
  return `${quote(owner)}${label === undefined ? '' : ` (${quote(label)})`}${place}`;
}

export function timeoutError(
  lockName: string,
  terms: Terms,
  refusal: Refusal,
  heldThroughObject: boolean,
): LockTimeoutError {
  const holder = refusal.holder();
  const by = holder ? `held by ${describe(holder)}` : 'busy';
  const advice = heldThroughObject ? SELF_WAIT : 'Wait longer, or try again later.';
  return new LockTimeoutError(`still ${by} after ${terms.waitMs} ms. ${advice}`, { lockName, holder });
}

/** Warns, once per client, if `hold` is still in the way after a few seconds. */
export function warnOfSelfWait(hold: BaseHold): Alarm | undefined {
  const { engine } = hold;
  if (warned.has(engine)) return undefined;
  return engine.watchdog.after(SELF_WAIT_MS, () => {
    if (warned.has(engine) || !hold.isHeld()) return;
    warned.add(engine);
    warn(
      'REDLATCH_SELF_WAIT',
      `Lock ${quote(hold.name)}: a lock() call has waited ${SELF_WAIT_MS} ms. ${SELF_WAIT}`,
    );
  });
}
