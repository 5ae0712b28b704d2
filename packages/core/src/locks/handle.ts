import { inspect } from 'node:util';
import type * as api from '../api.js';
import { parse, schemas } from '../config.js';
import type { Terms } from '../engine/terms.js';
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
  readonly #guard: UnlockGuard | undefined;

  constructor(services: Services, subject: Subject, hold: Hold, announcer: Announcer, guard?: UnlockGuard) {
    this.name = subject.name;
    this.fencingToken = (subject.kind === 'simple' ? undefined : hold.token) as number;
    this.#services = services;
    this.#subject = subject;
    this.#hold = hold;
    this.#announcer = announcer;
    this.#guard = guard;
  }

  get owner(): string {
    this.#hold.lease.revealOwner();
    return this.#hold.ownerId;
  }

  get signal(): AbortSignal {
    return (this.#guard?.standInFor(this.#hold) ?? this.#announcer).signal;
  }

  get remainingMs(): number {
    return this.#guard?.standInFor(this.#hold)?.remainingMs ?? Math.ceil(this.#hold.remainingMs());
  }

  async extend(ms: number): Promise<void> {
    const leaseMs = parse(schemas.extension, ms, 'The extension', this.name);
    this.#hold.assertHeld();
    await Promise.all(this.#hold.members.map((member) => member.extend(leaseMs)));
    this.#hold.assertHeld();
  }

  reenter<T>(fn: (hold: this) => T | PromiseLike<T>, options?: api.LockOptions): Promise<T> {
    const subject = new Reentry(this.#subject, this.#hold);
    return runLocked(this.#services, subject, undefined, present, fn as (hold: Handle) => T, options);
  }

  transfer(options: api.TransferOptions): Promise<string> {
    return transfer(this.#services, this.#subject, this.#hold, this.#announcer.label, options);
  }

  unlock(): Promise<void> {
    return (this.#guard?.toUnlock(this.#hold) ?? this.#hold).unlock();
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

  constructor(services: Services, subject: Subject, hold: Hold, announcer: Announcer, guard?: UnlockGuard) {
    super(services, subject, hold, announcer, guard);
    this.#services = services;
    this.#hold = hold;
    this.#label = announcer.label;
  }

  async downgrade(): Promise<this> {
    await downgrade(this.#services.engine, this.#hold, this.#label);
    return this;
  }
}

class MultiHandle extends Handle implements api.MultiHold {
  readonly #hold: Hold;
  #tokens: Record<string, number> | undefined = undefined;

  constructor(services: Services, subject: Subject, hold: Hold, announcer: Announcer, guard?: UnlockGuard) {
    super(services, subject, hold, announcer, guard);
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
  terms: Terms,
  guard?: UnlockGuard,
): Handle {
  const announcer = new Announcer(services.engine, subject, hold, terms.label);
  const Class = subject.kind === 'write' ? WriteHandle : subject.kind === 'multi' ? MultiHandle : Handle;
  const handle = new Class(services, subject, hold, announcer, guard);
  announcer.acquired(handle, terms.startedAt);
  return handle;
}
