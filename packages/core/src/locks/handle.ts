import { inspect } from 'node:util';
import type * as api from '../api.js';
import { parse, schemas } from '../config.js';
import type { CallOptions } from '../leases/call-options.js';
import { Announcer } from './announcer.js';
import type { Services, Subject } from './call.js';
import { downgrade } from './downgrade.js';
import type { Hold } from './hold.js';
import { Reentry } from './reenter.js';
import { runLocked } from './run.js';
import { transfer } from './transfer.js';
import type { UnlockGuard } from './unlock-guard.js';

/** What users get for a hold: its documented members, and no way to anything else. */
class Handle implements api.Hold {
  readonly name: string;
  /** Undefined on a simple lock, whose type leaves it out. */
  readonly fencingToken: number;
  readonly #services: Services;
  readonly #subject: Subject;
  readonly #hold: Hold;
  readonly #announcer: Announcer;

  constructor(services: Services, subject: Subject, hold: Hold, announcer: Announcer) {
    this.name = subject.name;
    this.fencingToken = (subject.kind === 'simple' ? undefined : hold.token) as number;
    this.#services = services;
    this.#subject = subject;
    this.#hold = hold;
    this.#announcer = announcer;
  }

  get owner(): string {
    this.#hold.lease.revealOwner();
    return this.#hold.ownerId;
  }

  get signal(): AbortSignal {
    // After a pause of the process, the timer that would declare the loss may not have fired yet.
    this.#hold.current.remainingMs();
    return this.#announcer.signal;
  }

  get remainingMs(): number {
    return Math.ceil(this.#hold.current.remainingMs());
  }

  async extend(ms: number): Promise<void> {
    const leaseMs = parse(schemas.extension, ms, 'The extension', this.name);
    const hold = this.#hold.current;
    hold.assertHeld();
    await Promise.all(hold.members.map((member) => member.extend(leaseMs)));
    hold.assertHeld();
  }

  reenter<T>(fn: (hold: this) => T | PromiseLike<T>, given?: api.LockOptions): Promise<T> {
    const subject = new Reentry(this.#subject, this.#hold.current);
    return runLocked(this.#services, subject, undefined, present, fn as (hold: Handle) => T, given);
  }

  transfer(given: api.TransferOptions): Promise<string> {
    return transfer(this.#services, this.#subject, this.#hold.toEnd(), this.#announcer.label, given);
  }

  unlock(): Promise<void> {
    return this.#hold.toEnd().unlock();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock();
  }

  /** It leaves `owner` out, since revealing that ends local hand-over. */
  toJSON(): object {
    return { name: this.name, fencingToken: this.fencingToken, remainingMs: this.remainingMs };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }
}

class WriteHandle extends Handle implements api.WriteHold {
  readonly #services: Services;
  readonly #hold: Hold;
  readonly #label: string | undefined;

  constructor(services: Services, subject: Subject, hold: Hold, announcer: Announcer) {
    super(services, subject, hold, announcer);
    this.#services = services;
    this.#hold = hold;
    this.#label = announcer.label;
  }

  async downgrade(): Promise<this> {
    await downgrade(this.#services.leases, this.#hold, this.#label);
    return this;
  }
}

class MultiHandle extends Handle implements api.MultiHold {
  readonly #hold: Hold;
  #tokens: Record<string, number> | undefined = undefined;

  constructor(services: Services, subject: Subject, hold: Hold, announcer: Announcer) {
    super(services, subject, hold, announcer);
    this.#hold = hold;
  }

  get fencingTokens(): Readonly<Record<string, number>> {
    return (this.#tokens ??= Object.fromEntries(
      this.#hold.members.map(({ target, token }) => [target.name, token]),
    ));
  }
}

/** Makes the user's object for a hold, and emits `acquired`. */
export function present(
  services: Services,
  subject: Subject,
  hold: Hold,
  options: CallOptions,
  guard?: UnlockGuard,
): Handle {
  const announcer = new Announcer(services, subject, hold, options.label);
  const Class = subject.kind === 'write' ? WriteHandle : subject.kind === 'multi' ? MultiHandle : Handle;
  const handle = new Class(services, subject, hold, announcer);
  guard?.presented(hold, announcer);
  announcer.acquired(handle, options.startedAt);
  return handle;
}
