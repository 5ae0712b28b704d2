import type { WaiterInfo } from '../api.js';
import { LinkedController } from '../runtime/cancellation.js';
import { StillBusy } from '../leases/failures.js';
import type { CallOptions } from '../leases/call-options.js';
import type { Timer } from '../runtime/scheduler.js';
import { LockDeadlockError, LockTimeoutError, quote } from '../errors.js';
import { continueTrace } from '../ownership/async-stack.js';
import type { Call, Outcome, Services, Subject } from './call.js';
import type { Hold } from './hold.js';

const WARN_AFTER_MS = 1000;
const MAX_LOOK_INTERVAL_MS = 250;
const AWAITED = Symbol('awaited');

const UNSEEN_NESTING =
  'The call was started inside a withLock() or asOwner() that holds this lock, but is not awaited by it through native ' +
  'promises, so it does not re-enter. If the holder is waiting for it, use hold.reenter(). If it is independent work, ' +
  'start it with locks.detached().';
export const SECOND_LOCK =
  'The same flow holds it by an earlier lock(), and so waits for itself: lock() re-enters only inside asOwner() or ' +
  'withLock(), or use hold.reenter().';

/**
 * Waits as a stranger for a lock whose holder may be waiting for this very call. It keeps looking for the holder's
 * await, and resolves to undefined if that comes.
 */
export function acquireInDoubt(
  services: Services,
  subject: Subject,
  call: Call,
): Promise<Outcome | undefined> {
  const { scheduler } = services;
  const { watchdogMs } = services.leases;
  const { options, caller } = call;
  const controller = new LinkedController(options.signal);
  let timer: Timer | undefined;
  let waiting = true;

  return new Promise((resolve, reject: (error: unknown) => void) => {
    const lookIn = (delayMs: number): void => {
      // The trace starts from a promise callback, and must lead to this call's promise.
      timer = scheduler.after(delayMs, () => continueTrace(Promise.resolve(delayMs).then(look), resolve));
    };
    const look = (delayMs: number): void => {
      if (!waiting || !caller.isInDoubt(subject.waitsFor)) return;
      if (caller.isAwaitedNow()) return controller.abort(AWAITED);
      const waitedMs = scheduler.clock.now() - options.startedAt;
      if (waitedMs >= WARN_AFTER_MS) services.warnOfSelfWait(subject.name, UNSEEN_NESTING);
      if (waitedMs < watchdogMs || options.waitMs < Infinity)
        return lookIn(Math.min(2 * delayMs, MAX_LOOK_INTERVAL_MS));
      const problem = `still waiting after ${watchdogMs} ms, perhaps for itself. ${UNSEEN_NESTING}`;
      controller.abort(new LockDeadlockError(problem, { lockName: subject.name }));
    };
    lookIn(1);
    subject
      .acquire(services, { ...call, options: { ...options, signal: controller.signal } })
      .finally(() => {
        waiting = false;
        if (timer) scheduler.clear(timer);
        controller.unlink();
      })
      .then(
        (outcome) =>
          resolve(
            outcome instanceof StillBusy && caller.isInDoubt(subject.waitsFor)
              ? outcome.withAdvice(UNSEEN_NESTING)
              : outcome,
          ),
        (error: unknown) => (error === AWAITED ? resolve(undefined) : reject(error)),
      );
  });
}

/** Warns if the caller's own `hold` is still in its way after a while. */
export function warnOfSecondLock(services: Services, name: string, hold: Hold): Timer {
  return services.scheduler.after(WARN_AFTER_MS, () => {
    if (hold.isHeld()) services.warnOfSelfWait(name, SECOND_LOCK);
  });
}

export function timeoutError(lockName: string, { waitMs }: CallOptions, busy: StillBusy): LockTimeoutError {
  const holder = busy.holder();
  const by = holder ? `held by ${describe(holder)}` : 'busy';
  return new LockTimeoutError(`still ${by} after ${waitMs} ms. ${busy.advice}`, { lockName, holder });
}

function describe({ owner, host, pid, label }: WaiterInfo): string {
  const place = host === undefined ? '' : ` on ${quote(host)}, pid ${String(pid)}`;
  return `${quote(owner)}${label === undefined ? '' : ` (${quote(label)})`}${place}`;
}
