import { context } from '../runtime/context.js';
import { sameMode, type Target } from '../kinds.js';
import type { Runtime } from '../runtime/runtime.js';
import { Attempt } from './attempt.js';
import { type Attribution, findReceived, Unlocker } from './attribution.js';
import { OpenAttempts } from './open-attempts.js';
import { BranchMutex } from './branch-mutex.js';
import { awaitedCaller, type Caller, namedCaller, stranger } from './caller.js';
import type { Held } from './held.js';
import { carry, detach, stopCarrying, traceOutcomes, withNothingReceived } from './outcomes.js';
import { Owner, type OwnerTable } from './owner.js';
import type { Holdings } from './reentry.js';
import { Scope } from './scope.js';

/** What async context carries. */
interface Context<H extends Held> {
  readonly scope: Scope<H> | undefined;
  /** The last attempts that were begun here or, in the same tick, beside it. Newest first. */
  readonly begun: readonly Attempt<H>[] | undefined;
}

/** How a hold stands to its caller's other holds. A hold that has no owner and nests nothing has no entry. */
export interface Placement<H extends Held> {
  readonly owner?: Owner<H>;
  /** The hold of the `withLock` that its call was inside of. */
  readonly enclosing?: H;
  /** Where the branches that re-enter it take turns. */
  readonly mutex?: BranchMutex;
}

interface Entry<H extends Held> extends Placement<H> {
  mutex?: BranchMutex;
  /** The ownerless `lock()` holds that were taken inside its callback. */
  manual?: Set<H>;
}

const MAX_BEGUN = 16;
const NONE: readonly never[] = [];

/** Who holds what among the callers of one client. */
export class Ownership<H extends Held> {
  readonly #ownerTable: OwnerTable<H> = new Map();
  readonly #entries = new Map<H, Entry<H>>();
  readonly #attempts = new OpenAttempts<H>();
  readonly #runtime: Runtime;
  readonly #nobody = stranger<H>();
  #isClosed = false;
  #hasAttempts = false;
  /** It starts at once, because a helper that is awaited before then cannot be traced. */
  #stopTracing: (() => void) | undefined = traceOutcomes();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Resolves once the promise callbacks that are pending, and all that they lead to, have run. */
  readonly settle = (): Promise<void> => new Promise((resolve) => this.#runtime.nextTick(resolve));

  namedOwner(id: string): Owner<H> {
    return new Owner(id, this.#ownerTable);
  }

  /** Gives a promise only where context suggests an owner or a hold on one of `targets`. */
  identify(targets: readonly Target[], named: Owner<H> | undefined): Caller<H> | Promise<Caller<H>> {
    const scope = this.#context()?.scope;
    const isNested = scope && targets.some((target) => scope.holding(this, target));
    if (named) return isNested ? namedCaller(this, scope, named) : stranger(named);
    return isNested || scope?.asOwnerOf(this)
      ? awaitedCaller(this, scope, targets, this.settle)
      : this.#nobody;
  }

  /** Returns a test of whether a `withLock` callback, under which the running code was started, still runs. */
  callbackAround(): (() => boolean) | undefined {
    const scope = this.#context()?.scope;
    return scope && (() => scope.isInCallbackOf(this));
  }

  /** Runs a `withLock` callback. `resolve` belongs to the promise that `withLock` returned. */
  runCallback<A, T>(
    hold: H,
    fn: (argument: A) => T | PromiseLike<T>,
    argument: A,
    settled: (threw: boolean, outcome: unknown) => void,
    resolve: (value: never) => void,
  ): void {
    // A program that uses only `withLock` does not pay for tracing.
    if (!this.#hasAttempts) this.#endTracing();
    const outer = this.#context();
    const scope = new Scope(this, outer?.scope, hold, this.#entries.get(hold)?.owner);
    let result: T | PromiseLike<T>;
    try {
      result = context.run({ scope, begun: outer?.begun }, fn, argument);
    } catch (error) {
      scope.end();
      return settled(true, error);
    }
    follow(scope, result, settled, resolve);
  }

  /** The owner ends with `fn`: when it returns, or when the promise that it returns settles. */
  runAsOwner<T>(id: string, fn: () => T): T {
    const scope = new Scope(this, this.#context()?.scope, undefined, new Owner<H>(id));
    let result: T | undefined;
    try {
      result = withNothingReceived(() => context.run({ scope, begun: undefined }, fn));
    } finally {
      if (!isThenable(result)) scope.end();
    }
    if (!isThenable(result)) return result;
    return new Promise((resolve, reject) => {
      follow(scope, result, (threw, outcome) => (threw ? reject : resolve)(outcome), resolve);
    }) as T;
  }

  runDetached<T>(fn: () => T): T {
    // A new object, because `run` does not restore an unchanged context, and an attempt made by `fn` would leak out.
    const result = withNothingReceived(() => context.run({ scope: undefined, begun: undefined }, fn));
    if (result instanceof Promise) detach(result);
    return result;
  }

  /** Begins an attempt through `object`. Whoever awaits the promise that `take` gives has that attempt as its own. */
  attempt<T>(
    targets: readonly Target[],
    object: object,
    take: (attempt: Attempt<H>) => Promise<T>,
  ): Promise<T> {
    this.#hasAttempts = true;
    if (!this.#isClosed) this.#stopTracing ??= traceOutcomes();
    const lock = { client: this, targets, object };
    const outer = this.#context();
    const begun = outer?.begun ?? NONE;
    const { last, open } = findReceived<H>(lock);
    const attempt = new Attempt<H>(
      lock,
      (open ?? last)?.attempt,
      begun.find((each) => each.isOn(lock)),
    );
    for (const each of begun) each.shrink();
    const kept = begun.filter((each) => each.isPending || each.isOpen).slice(0, MAX_BEGUN - 1);
    context.enterWith({ scope: outer?.scope, begun: [attempt, ...kept] });
    this.#attempts.add(attempt);
    const taking = take(attempt);
    carry(taking, attempt);
    return taking;
  }

  settleAttempt(attempt: Attempt<H>, hold: H | undefined): void {
    attempt.settle(hold, hold && this.ownerOf(hold));
    this.#attempts.settled(attempt);
  }

  /** The hold on the lock of `attempt` that the running function has, or one that awaits it. */
  holdBefore({ lock }: Attempt<H>): H | undefined {
    const { open } = findReceived<H>(lock);
    const isOwn = open?.attempt.isHeld && new Unlocker(lock, NONE, this.#attempts).isAwaiterOf(open);
    return isOwn ? open.attempt.hold : undefined;
  }

  /** What the running code may have attempted on this lock. */
  attribute(targets: readonly Target[], object: object): Attribution<H> {
    const lock = { client: this, targets, object };
    const begun = this.#context()?.begun ?? NONE;
    return new Unlocker(
      lock,
      begun.filter((each) => each.isOn(lock)),
      this.#attempts,
    ).attribute();
  }

  close(): void {
    this.#isClosed = true;
    this.#endTracing();
  }

  holdings(caller: Caller<H>, target: Target): Holdings<H> {
    const { owner } = caller;
    const enclosing = caller.enclosing(target);
    let enclosingInMode = enclosing;
    while (
      enclosingInMode &&
      (enclosingInMode.unlocked || !sameMode(enclosingInMode.target.kind, target.kind))
    )
      enclosingInMode = this.#entries.get(enclosingInMode)?.enclosing;
    return {
      portable: owner?.portable ?? false,
      enclosing,
      enclosingInMode,
      manual: owner?.manualHolds(target) ?? NONE,
      scoped: owner?.scopedHolds(target) ?? NONE,
    };
  }

  /** The caller's holds in the mode of `target`, oldest first: those that `unlock()` may end, and those of `withLock`. */
  holdsOf(caller: Caller<H>, target: Target): { manual: H[]; scoped: H[] } {
    const enclosing: H[] = [];
    for (let hold = caller.enclosing(target); hold; hold = this.#entries.get(hold)?.enclosing)
      enclosing.push(hold);
    enclosing.reverse();
    const { owner } = caller;
    const inMode = (hold: H): boolean => !hold.unlocked && sameMode(hold.target.kind, target.kind);
    const manual =
      owner?.manualHolds(target) ?? enclosing.flatMap((hold) => [...(this.#entries.get(hold)?.manual ?? [])]);
    return {
      manual: manual.filter(inMode),
      scoped: [...enclosing, ...(owner?.scopedHolds(target) ?? [])].filter(inMode),
    };
  }

  /** Records a new hold. It takes `placement.mutex` over, and leaves it when it ends. */
  place(hold: H, manual: boolean, placement: Placement<H>): void {
    const { owner, enclosing } = placement;
    Object.assign(this.#entryOf(hold), placement);
    owner?.add(hold, manual);
    if (owner || !manual || !enclosing?.isHeld()) return;
    const siblings = (this.#entryOf(enclosing).manual ??= new Set());
    siblings.add(hold);
    hold.onEnd(() => hold.unlocked && siblings.delete(hold));
  }

  ownerOf(hold: H): Owner<H> | undefined {
    return this.#entries.get(hold)?.owner;
  }

  /** Where the branches that re-enter `hold` take turns. It must still be held. */
  mutexOf(hold: H): BranchMutex {
    return (this.#entryOf(hold).mutex ??= new BranchMutex());
  }

  #entryOf(hold: H): Entry<H> {
    const known = this.#entries.get(hold);
    if (known) return known;
    const entry: Entry<H> = {};
    this.#entries.set(hold, entry);
    hold.onEnd(() => {
      this.#entries.delete(hold);
      entry.mutex?.leave();
    });
    return entry;
  }

  #endTracing(): void {
    this.#stopTracing?.();
    this.#stopTracing = undefined;
  }

  #context(): Context<H> | undefined {
    return context.getStore() as Context<H> | undefined;
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}

/** Ends the scope when its function's result has settled. */
function follow<H extends Held>(
  scope: Scope<H>,
  result: unknown,
  settled: (threw: boolean, outcome: unknown) => void,
  resolve: (value: never) => void,
): void {
  if (typeof result !== 'object' && typeof result !== 'function') {
    scope.end();
    return settled(false, result);
  }
  // A release may settle the promise of the next waiter, which must not receive the function's attempts.
  const chain = Promise.resolve(result).then(
    (value) => {
      stopCarrying();
      scope.end();
      settled(false, value);
    },
    (error: unknown) => {
      stopCarrying();
      scope.end();
      settled(true, error);
    },
  );
  scope.awaits(chain, resolve);
}
