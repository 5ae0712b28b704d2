import { sameLock, type Target } from '../kinds.js';
import { tagTrace } from './async-stack.js';
import type { Held } from './held.js';
import type { Owner } from './owner.js';

/** How many running scopes with calls inside them hold each key. It spares deep nesting a search of every level. */
const enclosingKeys = new Map<string, number>();

/**
 * One run of a `withLock` callback or an `asOwner` function. Async context leads from a call to the scopes that it was
 * started under. That alone proves nothing: queues, pools and emitters start other people's work there too.
 */
export class Scope<H extends Held> {
  #running = true;
  /** Undefined in an `asOwner`, and once it has ended. */
  #hold: H | undefined;
  #outer: Scope<H> | undefined;
  #outerAsOwner: Scope<H> | undefined;
  readonly #isAsOwner: boolean;
  #holdsByKey: Map<string, H> | undefined = undefined;
  #tag: string | undefined = undefined;
  /** The end of the promise chain on the function's result, and the way on to the promise that its caller has. */
  #result: Promise<unknown> | undefined = undefined;
  #resolve: ((value: never) => void) | undefined = undefined;

  constructor(
    /** Identifies the lock client, since all clients share one context. */
    readonly client: object,
    outer: Scope<H> | undefined,
    hold: H | undefined,
    /** The `asOwner` that it is, or that awaited it. */
    readonly owner: Owner<H> | undefined,
  ) {
    this.#hold = hold;
    this.#isAsOwner = hold === undefined;
    this.#outer = outer && outer.#nearestRunning();
    this.#outerAsOwner = outer && outer.#nearestAsOwner();
  }

  /** Records the promise that settles after the function's own, which shows what the function is waiting for. */
  awaits(result: Promise<unknown>, resolve: (value: never) => void): void {
    this.#result = result;
    this.#resolve = resolve;
  }

  end(): void {
    this.#running = false;
    if (this.#holdsByKey)
      for (const key of this.#holdsByKey.keys()) {
        const count = (enclosingKeys.get(key) as number) - 1;
        if (count > 0) enclosingKeys.set(key, count);
        else enclosingKeys.delete(key);
      }
    this.#hold = this.#holdsByKey = this.#result = this.#resolve = undefined;
    // Skipping what has ended keeps a job that starts its own next run from building an endless chain.
    this.#outer &&= this.#outer.#nearestRunning();
    this.#outerAsOwner &&= this.#outerAsOwner.#nearestAsOwner();
  }

  /** Its own hold on the lock of `target`. A lost hold still counts, so that code inside it learns of the loss. */
  holdOn(target: Target): H | undefined {
    const hold = this.#holdsByKey?.get(target.key);
    return hold && !hold.unlocked && sameLock(hold.target, target) ? hold : undefined;
  }

  /** The nearest scope, from this one outwards, that holds the lock of `target` and passes `test`. */
  holding(client: object, target: Target, test?: (scope: Scope<H>) => boolean): Scope<H> | undefined {
    this.#index();
    if (!enclosingKeys.has(target.key)) return undefined;
    return this.#find(
      (scope) => scope.client === client && !!scope.holdOn(target) && (test?.(scope) ?? true),
    );
  }

  asOwnerOf(client: object): Scope<H> | undefined {
    let scope = this.#nearestAsOwner();
    while (scope && scope.client !== client)
      scope = scope.#outerAsOwner && scope.#outerAsOwner.#nearestAsOwner();
    return scope;
  }

  isInCallbackOf(client: object): boolean {
    return this.#find((scope) => scope.client === client && !scope.#isAsOwner) !== undefined;
  }

  /** Makes this scope and those around it show in the trace of the code that they await. */
  tagOutwards(): void {
    this.#find((scope) => {
      if (scope.#tag !== undefined) return true;
      if (scope.#result && scope.#resolve) scope.#tag = tagTrace(scope.#result, scope.#resolve);
      return false;
    });
  }

  showsIn(trace: ReadonlySet<string | null>): boolean {
    return this.#running && this.#tag !== undefined && trace.has(this.#tag);
  }

  get running(): boolean {
    return this.#running;
  }

  /** Left until a call is made inside the scope, so that a `withLock` with no nesting pays nothing. */
  #index(): void {
    this.#find((scope) => {
      if (scope.#holdsByKey) return true;
      scope.#holdsByKey = new Map(scope.#hold?.members.map((hold) => [hold.target.key, hold]));
      for (const key of scope.#holdsByKey.keys()) enclosingKeys.set(key, (enclosingKeys.get(key) ?? 0) + 1);
      return false;
    });
  }

  #find(test: (scope: Scope<H>) => boolean): Scope<H> | undefined {
    if (this.#running && test(this)) return this;
    let scope = this.#outer;
    while (scope && !(scope.#running && test(scope))) scope = scope.#outer;
    return scope;
  }

  #nearestRunning(): Scope<H> | undefined {
    return this.#find(() => true);
  }

  #nearestAsOwner(): Scope<H> | undefined {
    let scope = this.#isAsOwner ? this : this.#outerAsOwner;
    while (scope && !scope.#running) scope = scope.#outerAsOwner;
    return scope;
  }
}
