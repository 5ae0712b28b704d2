// The steps that every call goes through: its options, its caller, the outcome, and for withLock the callback.
import type { SemaphoreLockOptions } from '../api.js';
import { checkFunction, parse, schemas } from '../config.js';
import { closed, StillBusy } from '../leases/failures.js';
import { type CallOptions } from '../leases/call-options.js';
import { LockConfigError } from '../errors.js';
import { continueTrace } from '../ownership/async-stack.js';
import type { Caller } from '../ownership/caller.js';
import type { Owner } from '../ownership/owner.js';
import type { Outcome, Services, Subject } from './call.js';
import type { Hold } from './hold.js';
import { acquireInDoubt, timeoutError } from './self-wait.js';

/** Makes the object that the user gets for a hold. */
export type Present<T> = (services: Services, subject: Subject, hold: Hold, options: CallOptions) => T;

export function callOptionsOf(
  { leases, ownership }: Services,
  { name, kind, targets }: Subject,
  given: SemaphoreLockOptions | undefined,
  waitMs: number,
): CallOptions {
  const schema = kind === 'semaphore' ? schemas.permitsCall : schemas.call;
  const checked = given === undefined ? undefined : parse(schema, given, 'The options', name);
  const options = leases.options(checked, waitMs, ownership.callbackAround());
  const limit = targets[0]?.limit ?? 1;
  if (options.permits <= limit) return options;
  throw new LockConfigError(`permits is ${options.permits}, but the semaphore has only ${limit}.`, {
    lockName: name,
  });
}

/** Acquires for `caller`, who may still have to be identified. `manual` is true for `lock()` and `tryLock()`. */
export function acquire(
  services: Services,
  subject: Subject,
  options: CallOptions,
  manual: boolean,
  caller: Caller<Hold> | Promise<Caller<Hold>>,
): Promise<Outcome> {
  if (!(caller instanceof Promise)) return subject.acquire(services, { options, manual, caller });
  return caller.then(async (known) => {
    const call = { options, manual, caller: known };
    // In doubt, the caller may be the holder itself, whose await has not been seen.
    if (!known.isInDoubt(subject.waitsFor)) return subject.acquire(services, call);
    const outcome = await acquireInDoubt(services, subject, call);
    return (
      outcome ??
      acquire(services, subject, options, manual, services.ownership.identify(subject.targets, undefined))
    );
  });
}

/** Throws unless the hold can be given to its user. */
export function assertUsable(
  { lifecycle }: Services,
  subject: Subject,
  hold: Hold,
  options: CallOptions,
): void {
  // The process may have paused, or the client closed, between the grant and this continuation.
  if (!hold.reentered && !lifecycle.admits(options)) {
    hold.discard();
    throw closed(subject.name);
  }
  if (hold.remainingMs() === 0) hold.assertHeld();
}

export function reportBusy({ events, scheduler }: Services, subject: Subject, options: CallOptions): void {
  events.emit.timedOut?.(describe(scheduler, subject, options));
}

export function reportFailure(
  { events, scheduler }: Services,
  subject: Subject,
  options: CallOptions,
  error: unknown,
): unknown {
  events.emit.failed?.({ ...describe(scheduler, subject, options), error });
  return error;
}

// Not async: on Node 20 every promise costs more once AsyncLocalStorage is in use, and each await makes one.
export function runLocked<H, T>(
  services: Services,
  subject: Subject,
  owner: Owner<Hold> | undefined,
  present: Present<H>,
  fn: (hold: H) => T | PromiseLike<T>,
  given: SemaphoreLockOptions | undefined,
): Promise<T> {
  return new Promise((resolve, reject: (error: unknown) => void) => {
    checkFunction(fn, 'The callback', subject.name);
    const { lifecycle, ownership } = services;
    const options = callOptionsOf(services, subject, given, Infinity);
    const fail = (error: unknown): void => reject(reportFailure(services, subject, options, error));

    const enter = (hold: Outcome): void => {
      if (hold instanceof StillBusy) {
        reportBusy(services, subject, options);
        return reject(timeoutError(subject.name, options, hold));
      }
      try {
        assertUsable(services, subject, hold, options);
      } catch (error) {
        return fail(error);
      }
      const leave = (threw: boolean, result: unknown): void =>
        hold.release(() => {
          // A release that is not confirmed yet takes nothing from work that was done under the lock.
          if (threw) reject(result);
          else if (hold.loss) reject(hold.loss);
          else resolve(result as T);
          lifecycle.callbacks.end();
        });
      lifecycle.callbacks.begin();
      ownership.runCallback(hold, fn, present(services, subject, hold, options), leave, resolve);
    };

    const caller = ownership.identify(subject.targets, owner);
    const entered = acquire(services, subject, options, false, caller).then(enter, fail);
    // Leads the async stack trace on to whoever awaits this call, which shows whether it is nested.
    if (caller instanceof Promise) continueTrace(entered, resolve);
  });
}

function describe(
  { clock }: Services['scheduler'],
  { name, kind }: Subject,
  { label, startedAt }: CallOptions,
) {
  return { name, kind, label, waitedMs: clock.now() - startedAt };
}
