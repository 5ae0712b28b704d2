import type { Claim, Entry, Outcome, Span } from '../history.js';
import { WATCHDOG_MS } from '../plan.js';

export interface Call {
  id: string;
  worker: string;
  claim: Claim;
  limitMs: number | undefined;
  askedAt: number;
  endedAt?: number;
  outcome?: Outcome;
  /** `from` is the grant; `to` is the unlock, the abort or the last known validity, whichever is first. */
  valid?: Span;
  tokens: number[];
}

export type Held = Call & { valid: Span };

export interface Finding {
  kind:
    | 'overlap'
    | 'exceeded-permits'
    | 'falling-token'
    | 'changed-token'
    | 'lost-update'
    | 'early-latch'
    | 'stuck-waiter'
    | 'leftover-key'
    | 'error';
  detail: string;
  /** Why the guarantees do not cover it. Without one, it is a violation. */
  excuse?: string;
}

export const DATA_LOSS = 'the only server lost its data';

type EntryOf<T extends Entry['type']> = Extract<Entry, { type: T }>;

/** The journals folded into one record for each call. A call's entries must come in the order written. */
export class History {
  readonly calls = new Map<string, Call>();
  private readonly others = new Map<Entry['type'], Entry[]>();

  add(entry: Entry): void {
    if (!('id' in entry)) return append(this.others, entry.type, entry);
    if (entry.type === 'call') {
      const { id, worker, claim, limitMs, at } = entry;
      this.calls.set(id, { id, worker, claim, limitMs, askedAt: at, tokens: [] });
      return;
    }
    const call = this.calls.get(entry.id);
    if (!call) throw new Error(`The history has no call ${entry.id}`);
    if (entry.type === 'grant') {
      call.valid = { from: entry.at, to: entry.until };
      call.tokens = entry.tokens;
    } else if (entry.type === 'end') {
      call.endedAt = entry.at;
      call.outcome = entry.outcome;
      if (call.valid) call.valid.to = Math.min(call.valid.to, entry.at);
    } else if (call.valid) {
      call.valid.to = Math.max(call.valid.to, entry.until);
    }
  }

  all<T extends Entry['type']>(type: T): EntryOf<T>[] {
    return (this.others.get(type) ?? []) as EntryOf<T>[];
  }

  /** For each name, the holds that were ever valid, in the order granted. */
  holdsByName(): Map<string, Held[]> {
    const holds = [...this.calls.values()]
      .filter((call): call is Held => call.valid !== undefined && call.valid.to > call.valid.from)
      .sort((a, b) => a.valid.from - b.valid.from);
    const byName = new Map<string, Held[]>();
    for (const hold of holds) for (const name of hold.claim.names) append(byName, name, hold);
    return byName;
  }

  parentOf({ claim }: Call): Call | undefined {
    return claim.parent === undefined ? undefined : this.calls.get(claim.parent);
  }

  /**
   * Whether Redis can have forgotten the hold by the time `at`: it was asked for before a loss of data, and ended
   * within one lease of it. A hold that lasted longer was renewed, so Redis knew it.
   */
  forgotten(hold: Call, at: number): boolean {
    const { askedAt } = this.parentOf(hold) ?? hold;
    const end = hold.valid?.to ?? Infinity;
    return this.all('dataLoss').some(
      ({ from, to }) => from <= at && askedAt <= to && end <= to + WATCHDOG_MS,
    );
  }
}

export function isExclusive({ claim }: Pick<Call, 'claim'>): boolean {
  return !claim.shared && !claim.permits;
}

export function describeHold({ id, claim, askedAt, valid }: Held): string {
  return `${claim.kind} ${id} (asked ${askedAt.toFixed(1)}, valid ${valid.from.toFixed(1)} to ${valid.to.toFixed(1)})`;
}

export function append<K, V>(groups: Map<K, V[]>, key: K, value: V): void {
  const group = groups.get(key);
  if (group) group.push(value);
  else groups.set(key, [value]);
}
