import type { LockEvent, UnfencedHold } from '../api.js';
import type { Clock } from '../runtime/clock.js';
import type { LockError } from '../errors.js';
import type { Events } from '../events.js';
import type { Services, Subject } from './call.js';
import type { Hold, HoldObserver } from './hold.js';

/** Tells the user how a hold goes, by its signal and by events. It does nothing until one of them is asked for. */
export class Announcer implements HoldObserver {
  readonly #events: Events;
  readonly #clock: Clock;
  readonly #subject: Subject;
  readonly #hold: Hold;
  #controller: AbortController | undefined = undefined;
  /** While the event is kept back: the outcome of the release, once it is known. */
  #postponed: (LockError | undefined)[] | undefined = undefined;
  /** Set if anybody listened when the user got the hold. */
  #announced: { readonly handle: UnfencedHold; readonly at: number } | undefined = undefined;

  constructor(
    { events, scheduler: { clock } }: Pick<Services, 'events' | 'scheduler'>,
    subject: Subject,
    hold: Hold,
    readonly label: string | undefined,
  ) {
    this.#events = events;
    this.#clock = clock;
    this.#subject = subject;
    this.#hold = hold;
  }

  get signal(): AbortSignal {
    const hold = this.#hold;
    this.#controller ??= new AbortController();
    if (hold.loss) this.#controller.abort(hold.loss);
    else hold.observe(this);
    return this.#controller.signal;
  }

  /** Keeps the `released` event back until `resumeRelease`. */
  postponeRelease(): void {
    this.#postponed = [];
  }

  resumeRelease(): void {
    const outcomes = this.#postponed ?? [];
    this.#postponed = undefined;
    for (const error of outcomes) this.released(error);
  }

  /** Aborts the signal of a hold that has been unlocked, while its user may still be at work. */
  abort(error: LockError): void {
    (this.#controller ??= new AbortController()).abort(error);
  }

  acquired(handle: UnfencedHold, startedAt: number): void {
    const { acquired, released, lost } = this.#events.emit;
    if (!acquired && !released && !lost) return;
    const at = this.#clock.now();
    this.#announced = { handle, at };
    this.#hold.observe(this);
    const reentered = this.#hold.members.every((hold) => hold.reentered || hold.isGuard);
    acquired?.({ ...this.#describe(), hold: handle, waitedMs: at - startedAt, reentered });
  }

  released(error: LockError | undefined): void {
    if (this.#postponed) return void this.#postponed.push(error);
    const ending = this.#ending();
    if (ending) this.#events.emit.released?.({ ...ending, error });
  }

  lost(error: LockError, leftToJob: boolean): void {
    this.#controller?.abort(error);
    if (leftToJob) return this.released(undefined);
    const ending = this.#ending();
    if (ending) this.#events.emit.lost?.({ ...ending, error });
  }

  #ending() {
    const announced = this.#announced;
    return (
      announced && { ...this.#describe(), hold: announced.handle, heldMs: this.#clock.now() - announced.at }
    );
  }

  #describe(): LockEvent {
    const { name, kind } = this.#subject;
    // A write hold may have been downgraded.
    return { name, kind: kind === 'multi' ? kind : this.#hold.target.kind.name, label: this.label };
  }
}
