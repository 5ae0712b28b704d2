import { inspect } from 'node:util';
import type { Hold, MultiHold, UnfencedHold } from 'redlatch';
import type { Claim, Journal, Outcome, Span } from '../history.js';

const OUTCOMES: Record<string, Outcome | undefined> = {
  LockTimeoutError: 'busy',
  LockUnavailableError: 'unavailable',
  LockLostError: 'lost',
  TimeoutError: 'cancelled',
};

/** Journals what one process's callers see, through the public API alone. */
export class Recorder {
  acquisitions = 0;
  private calls = 0;
  /** Calls that have not ended. */
  private readonly open = new Set<string>();
  private readonly holds = new Map<string, { hold: UnfencedHold; until: number }>();

  constructor(
    readonly worker: string,
    readonly journal: Pick<Journal, 'add' | 'written' | 'flush'>,
    private readonly now: () => number,
  ) {}

  /** Follows renewals, so that a hold cut off by a kill or a pause counts for as long as it was promised. */
  sampleHolds(): void {
    for (const id of this.holds.keys()) this.sample(id);
  }

  call(claim: Claim, limitMs?: number): string {
    const id = this.nextId();
    this.open.add(id);
    this.journal.add({ type: 'call', id, at: this.now(), worker: this.worker, claim, limitMs });
    return id;
  }

  /** Returns the hold's token for each name of the claim. */
  granted(id: string, claim: Claim, hold: UnfencedHold, fenced: boolean): number[] {
    const { fencingToken, fencingTokens } = hold as Hold & Partial<MultiHold>;
    const tokens = fenced ? claim.names.map((name) => fencingTokens?.[name] ?? fencingToken) : [];
    const { at, until } = validity(hold, this.now());
    this.journal.add({ type: 'grant', id, at, until, tokens });
    this.holds.set(id, { hold, until });
    hold.signal.addEventListener('abort', () => {
      this.end(id, 'lost');
      // The library releases the lock next, and waits for nobody.
      this.journal.flush();
    });
    if (claim.parent === undefined) this.acquisitions++;
    return tokens;
  }

  /** A time for which a lock has turned out to be held, though no process had a hold of it. */
  heldThroughout(claim: Claim, { from, to }: Span): void {
    const id = this.nextId();
    this.journal.add({ type: 'call', id, at: from, worker: this.worker, claim });
    this.journal.add({ type: 'grant', id, at: from, until: to, tokens: [] });
    this.journal.add({ type: 'end', id, at: to, outcome: 'released' });
  }

  /** Only the first end of a call counts. */
  end(id: string, outcome: Outcome): void {
    if (!this.open.delete(id)) return;
    this.sample(id);
    this.holds.delete(id);
    this.journal.add({ type: 'end', id, at: this.now(), outcome });
  }

  /** An error that faults cannot explain is itself a finding. */
  failed(error: unknown, id?: string): Outcome {
    const outcome = OUTCOMES[(error as Error).name] ?? 'error';
    if (outcome === 'error') {
      this.journal.add({ type: 'error', worker: this.worker, at: this.now(), message: inspect(error) });
    }
    if (id !== undefined) this.end(id, outcome);
    return outcome;
  }

  private nextId(): string {
    return `${this.worker}/${++this.calls}`;
  }

  private sample(id: string): void {
    const held = this.holds.get(id);
    if (!held) return;
    const { at, until } = validity(held.hold, this.now());
    if (until === at || until < held.until + 2) return;
    held.until = until;
    this.journal.add({ type: 'valid', id, at, until });
  }
}

/** The clock is read first, so a pause between the two readings can only shorten the result. */
function validity(hold: UnfencedHold, at: number): { at: number; until: number } {
  return { at, until: hold.signal.aborted ? at : at + hold.remainingMs };
}
