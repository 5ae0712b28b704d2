// The steps that every call goes through: its options, its caller, the outcome, and for withLock the callback.
import type { SemaphoreLockOptions } from '../api.js';
import { checkFunction, parse, schemas } from '../config.js';
import { closed, Refusal } from '../engine/failures.js';
import { type Terms, toTerms } from '../engine/terms.js';
import { LockConfigError } from '../errors.js';
import { continueTrace } from '../ownership/async-stack.js';
import type { Caller } from '../ownership/caller.js';
import type { Owner } from '../ownership/owner.js';
import type { Outcome, Services, Subject } from './call.js';
import type { Hold } from './hold.js';
import { acquireInDoubt, timeoutError } from './self-wait.js';

/** Makes the object that the user gets for a hold. */
export type Present<T> = (services: Services, subject: Subject, hold: Hold, terms: Terms) => T;

export function termsOf(
  { engine, ownership }: Services,
  { name, kind, targets }: Subject,
  options: SemaphoreLockOptions | undefined,
  waitMs: number,
): Terms {
  const schema = kind === 'semaphore' ? schemas.permitsCall : schemas.call;
  const checked = options === undefined ? undefined : parse(schema, options, 'The options', name);
  const terms = toTerms(engine, checked, waitMs, engine.watchdogMs, ownership.callbackAround());
  const limit = targets[0]?.limit ?? 1;
  if (terms.permits <= limit) return terms;
  throw new LockConfigError(`permits is ${terms.permits}, but the semaphore has only ${limit}.`, {
    lockName: name,
  });
}

/** Acquires for `caller`, who may still have to be identified. */
export function acquire(
  services: Services,
  subject: Subject,
  terms: Terms,
  manual: boolean,
  caller: Caller<Hold> | Promise<Caller<Hold>>,
): Promise<Outcome> {
  if (!(caller instanceof Promise)) return subject.acquire(services, { terms, manual, caller });
  return caller.then(async (known) => {
    const call = { terms, manual, caller: known };
    if (!known.isInDoubt(subject.waitsFor)) return subject.acquire(services, call);
    const outcome = await acquireInDoubt(services, subject, call);
    return (
      outcome ??
      acquire(services, subject, terms, manual, services.ownership.identify(subject.targets, undefined))
    );
  });
}

/** Throws unless the hold can be given to its user. */
export function assertUsable({ engine }: Services, subject: Subject, hold: Hold, terms: Terms): void {
  // The process may have paused, or the client closed, between the grant and this continuation.
  if (!hold.reentered && !engine.admits(terms)) {
    hold.discard();
    throw closed(subject.name);
  }
  if (hold.remainingMs() === 0) hold.assertHeld();
}

export function reportBusy({ engine }: Services, subject: Subject, terms: Terms): void {
  engine.events.emit.timedOut?.(describe(engine, subject, terms));
}

export function reportFailure({ engine }: Services, subject: Subject, terms: Terms, error: unknown): unknown {
  engine.events.emit.failed?.({ ...describe(engine, subject, terms), error });
  return error;
}

// Not async: on Node 20 every promise costs more once AsyncLocalStorage is in use, and each await makes one.
export function runLocked<H, T>(
  services: Services,
  subject: Subject,
  owner: Owner<Hold> | undefined,
  present: Present<H>,
  fn: (hold: H) => T | PromiseLike<T>,
  options: SemaphoreLockOptions | undefined,
): Promise<T> {
  return new Promise((resolve, reject: (error: unknown) => void) => {
    checkFunction(fn, 'The callback', subject.name);
    const { engine, ownership } = services;
    const terms = termsOf(services, subject, options, Infinity);
    const fail = (error: unknown): void => reject(reportFailure(services, subject, terms, error));

    const enter = (hold: Outcome): void => {
      if (hold instanceof Refusal) {
        reportBusy(services, subject, terms);
        return reject(timeoutError(subject.name, terms, hold));
      }
      try {
        assertUsable(services, subject, hold, terms);
      } catch (error) {
        return fail(error);
      }
      const leave = (threw: boolean, result: unknown): void =>
        hold.release(() => {
          // A release that is not confirmed yet takes nothing from work that was done under the lock.
          if (threw) reject(result);
          else if (hold.loss) reject(hold.loss);
          else resolve(result as T);
          engine.callbacks.end();
        });
      engine.callbacks.begin();
      ownership.runCallback(hold, fn, present(services, subject, hold, terms), leave, resolve);
    };

    const caller = ownership.identify(subject.targets, owner);
    const entered = acquire(services, subject, terms, false, caller).then(enter, fail);
    if (caller instanceof Promise) continueTrace(entered, resolve);
  });
}

function describe(engine: Services['engine'], { name, kind }: Subject, { label, startedAt }: Terms) {
  return { name, kind, label, waitedMs: engine.clock.now() - startedAt };
}
