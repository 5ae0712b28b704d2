import type { UnfencedHold } from 'redlatch';
import type { Target } from './programs.js';

/** What a lock may answer to a program that is correct but unlucky. */
const REFUSALS = ['LOCK_TIMEOUT', 'LOCK_LOST', 'LOCK_NOT_HELD', 'LOCK_AMBIGUOUS_OWNER', 'LOCK_DEADLOCK'];

/** One call of `asOwner`. */
interface Owner {
  hasUnlocked: boolean;
}

/** One attempt and, if it succeeds, its stay inside the lock. */
interface Entry {
  target: Target;
  /** Taken by `lock()` or `tryLock()`. */
  bare: boolean;
  /** The entries of the same name that it may re-enter. */
  ancestors: Entry[];
  owners: Owner[];
  hold?: UnfencedHold;
  /** Its hold ended while it was inside, and it was not told. */
  robbed?: boolean;
}

const overlap = (a: Target, b: Target) => a.names.some((name) => b.names.includes(name));
const isValid = ({ hold }: Entry) => hold!.remainingMs > 0 && !hold!.signal.aborted;
const describe = ({ target, bare }: Entry) => `${target.source}.${bare ? 'lock' : 'withLock'}()`;

/** Bare calls under one `asOwner` count up and down: the program vouches that they are one flow. */
function vouchesFor(a: Entry, b: Entry): boolean {
  const theirs = [b, ...b.ancestors].flatMap(({ owners }) => owners);
  return [a, ...a.ancestors].some(
    ({ bare, owners }) => bare && owners.some((owner) => theirs.includes(owner)),
  );
}

/** Watches one program. It judges by the program's text alone, and no call of it awaits anything. */
export class Referee {
  readonly faults: string[] = [];
  /** Flows that have started and not ended. */
  running = 0;
  private readonly inside = new Set<Entry>();
  private readonly entries = new Map<UnfencedHold, Entry>();

  constructor(
    readonly targets: Target[],
    /** Gets the name of each thing that happens, to show that the programs reach it. */
    private readonly seen: Set<string>,
  ) {}

  readonly refused = (error: { code?: string; stack?: string }): void => {
    if (REFUSALS.includes(error.code!)) this.seen.add(error.code!);
    // On a busy machine a lease of 20 ms can end before Redis has answered.
    else if (error.code !== 'LOCK_UNAVAILABLE') this.faults.push(`Unexpected error: ${error.stack}`);
  };

  readonly released = ({ hold }: { hold: UnfencedHold }): void => {
    const entry = this.entries.get(hold);
    if (!entry || !(entry.robbed || this.inside.has(entry))) return;
    // An owner's unlock() may release any hold of that owner.
    if (entry.owners.some(({ hasUnlocked }) => hasUnlocked)) return;
    this.faults.push(`Freed by someone else's unlock: ${describe(entry)}`);
  };

  enter(entry: Entry): void {
    const others = [...this.inside].filter((other) => overlap(other.target, entry.target) && isValid(other));
    this.inside.add(entry);
    this.entries.set(entry.hold!, entry);
    if (!isValid(entry)) return;
    const rivals = others.filter((other) => {
      if (other.target.reads && entry.target.reads) return false;
      // A read under a write hold takes no turn among that hold's branches.
      const sharesWriter = entry.ancestors.some(
        (each) => !each.target.reads && other.ancestors.includes(each),
      );
      if (sharesWriter && (other.target.reads || entry.target.reads)) return false;
      if (entry.ancestors.includes(other)) return (this.seen.add('re-entry'), false);
      return !vouchesFor(entry, other) && !vouchesFor(other, entry);
    });
    // Re-entries share their ancestor's permit.
    const holders = rivals.filter((rival) => !rival.ancestors.some((ancestor) => rivals.includes(ancestor)));
    if (holders.length >= (entry.target.permits ?? 1)) {
      this.faults.push(
        `Two holders: ${describe(entry)} entered beside ${holders.map(describe).join(' and ')}`,
      );
    }
  }

  leave(entry: Entry): void {
    entry.robbed = entry.hold!.remainingMs === 0 && !entry.hold!.signal.aborted;
    this.inside.delete(entry);
  }
}

/** A point in a running program, which knows who awaits it. */
export class Place {
  private entry?: Entry;
  private ownedBy?: Owner;
  private inQueue = false;

  constructor(
    private readonly referee: Referee,
    private readonly parent?: Place,
    private awaited = true,
    readonly workMs: number = parent?.workMs ?? 0,
    /** Its request gives up before it locks. */
    readonly isInvalid: boolean = parent?.isInvalid ?? false,
  ) {}

  /** The nearest hold that the code here could have been handed, awaited or not. */
  get hold(): UnfencedHold | undefined {
    return this.nearest()?.hold;
  }

  get isQueued(): boolean {
    return this.chain().some(({ inQueue }) => inQueue);
  }

  /** No limit, unless a holder or a queue waits for this attempt. */
  get patience(): number | undefined {
    return this.parent!.chain().some(({ entry, inQueue }) => entry || inQueue) ? 50 : undefined;
  }

  attempt(index: number, bare?: 'bare'): Place {
    const place = new Place(this.referee, this);
    place.entry = place.entryFor(this.referee.targets[index], bare !== undefined);
    return place;
  }

  reentry(awaited?: 'awaited'): Place {
    const outer = this.nearest()!;
    const place = awaited ? new Place(this.referee, this) : this.apart();
    place.entry = place.entryFor(outer.target, false);
    place.entry.ancestors.push(outer, ...outer.ancestors);
    place.entry.owners.push(...outer.owners);
    return place;
  }

  owner(): Place {
    const place = new Place(this.referee, this);
    place.ownedBy = { hasUnlocked: false };
    return place;
  }

  queued(): Place {
    const place = new Place(this.referee, this);
    place.inQueue = true;
    return place;
  }

  /** A flow that is awaited until `abandon()`. It must call `end()`. */
  racing(): Place {
    this.referee.running++;
    return new Place(this.referee, this);
  }

  /** A flow that nobody awaits. It must call `end()`. */
  apart(queued?: 'queued'): Place {
    const place = this.racing();
    place.abandon();
    place.inQueue = queued !== undefined;
    return place;
  }

  abandon(): void {
    this.awaited = false;
  }

  end(): void {
    this.referee.running--;
  }

  enter(hold: UnfencedHold): void {
    this.entry!.hold = hold;
    this.referee.enter(this.entry!);
  }

  leave(): void {
    this.referee.leave(this.entry!);
  }

  unlocking(): void {
    for (const owner of this.entry!.owners) owner.hasUnlocked = true;
  }

  private nearest(): Entry | undefined {
    return this.entry ?? this.parent?.nearest();
  }

  /** This place, and those that await it, nearest first. */
  private chain(): Place[] {
    return this.awaited && this.parent ? [this, ...this.parent.chain()] : [this];
  }

  private entryFor(target: Target, bare: boolean): Entry {
    const chain = this.chain();
    const enclosing = chain.flatMap(({ entry }) => (entry ? [entry, ...entry.ancestors] : []));
    const nearest = chain.find(({ ownedBy, entry }) => ownedBy ?? entry?.owners.length);
    return {
      target,
      bare,
      ancestors: [...new Set(enclosing)].filter((entry) => overlap(entry.target, target)),
      owners: nearest?.ownedBy ? [nearest.ownedBy] : [...(nearest?.entry!.owners ?? [])],
    };
  }
}
