// Async context flows down from a function to all that it starts. The outcome of an attempt flows up, to the functions
// that await it. V8's promise hooks show that way, and so tell apart two runs of one function.
//
// V8 runs each promise callback, and each part of an async function between two awaits, as a job. The last thing that
// an async function does in a job is to make a promise for its next await, or else to settle its own promise.
import { promiseHooks } from 'node:v8';
import type { Attempt } from './attempt.js';
import { Received } from './received.js';

/** How many of the runs that led to a job it can see into. */
const MAX_RUNS = 16;
const NONE: readonly never[] = [];
const NO_HOOKS = (): void => undefined;

/** What is known of one promise. */
class Trace {
  /** The attempts that its listeners receive. */
  carries: Iterable<Attempt>[] | undefined = undefined;
  /** For the promise of a `Promise.all` or the like: what its members have carried so far. */
  collected: Iterable<Attempt>[] | undefined = undefined;
  /** Its job is the next part of the run `runs[0]`, and not something that the run has started. */
  continues = false;
  hasListener = false;
  /** Its listeners receive nothing. */
  isDetached = false;

  constructor(
    /** The hooks under which it was last made or listened to. */
    public seenBy: unknown,
    /** Until its job runs: the promise that it listens to, what it inherits, and the `Promise.all` it may be part of. */
    public source?: Trace,
    public runs: readonly Received[] = NONE,
    public group?: Trace,
  ) {}
}

/** A constructor that returns an object lets a subclass add a private field to it. That is far cheaper than a WeakMap. */
const Given = function (object: object) {
  return object;
} as unknown as new (object: object) => object;

class Traced extends Given {
  readonly #trace: Trace;

  constructor(promise: object, trace: Trace) {
    super(promise);
    this.#trace = trace;
  }

  static of(promise: object): Trace | undefined {
    return #trace in promise ? promise.#trace : undefined;
  }
}

const clients = new Set<object>();
let stopHooks: (() => void) | undefined;

/** The running job, the runs that it sees, nearest first, and whether the nearest is its own. */
let job: Trace | undefined;
let runs: readonly Received[] = NONE;
let isOwn = false;
/** The last promise that the job has made, has made to listen to another, or has settled. */
let last: object | undefined;
let lastEvent: 'made' | 'listened' | 'settled' = 'made';
/** The newest promise that is pending, listens to none and has no listener, and the one before it. */
let root: Trace | undefined;
let rootBefore: Trace | undefined;

/** Attempts that reached a promise older than the hooks. Whoever awaits that promise does not receive them. */
const untraced = new Set<Attempt>();

/** The hooks slow every promise of the process, so they run only from a client's first attempt until it closes. */
export function traceOutcomes(client: object): void {
  clients.add(client);
  stopHooks ??= startHooks();
}

function startHooks(): () => void {
  try {
    return promiseHooks.createHook({ init, before, settled, after }) as () => void;
  } catch {
    // Bun has none. Nothing is received there, and async context alone has to serve.
    return NO_HOOKS;
  }
}

export function stopTracing(client: object): void {
  clients.delete(client);
  for (const each of untraced) if (each.lock.client === client) untraced.delete(each);
  if (clients.size > 0) return;
  stopHooks?.();
  stopHooks = undefined;
  endJob();
}

/** Whoever awaits `promise` receives `attempt`. */
export function carry(promise: Promise<unknown>, attempt: Attempt): void {
  traceOf(promise).carries = [[attempt]];
  attempt.setTraced(stopHooks !== NO_HOOKS);
}

/** Whoever awaits `promise` receives none of the attempts that led to it. */
export function detach(promise: Promise<unknown>): void {
  traceOf(promise).isDetached = true;
}

/** What the running job has received goes no further up. */
export function stopCarrying(): void {
  isOwn = false;
}

/** What the running function has received, and then the functions that called or started it. */
export function receivedHere(): readonly Received[] {
  return runs;
}

export function isOwnRun(run: Received): boolean {
  return isOwn && run === runs[0];
}

export function untracedAttempts(): ReadonlySet<Attempt> {
  return untraced;
}

export function withNothingReceived<T>(fn: () => T): T {
  const [outer, wasOwn] = [runs, isOwn];
  runs = NONE;
  isOwn = false;
  try {
    return fn();
  } finally {
    runs = outer;
    isOwn = wasOwn;
  }
}

function traceOf(promise: object): Trace {
  let trace = Traced.of(promise);
  if (!trace) new Traced(promise, (trace = new Trace(stopHooks)));
  trace.seenBy = stopHooks;
  return trace;
}

function init(promise: object, parent: object | undefined): void {
  last = promise;
  lastEvent = parent ? 'listened' : 'made';
  if (!parent) {
    rootBefore = root;
    return void new Traced(promise, (root = new Trace(stopHooks)));
  }
  const source = traceOf(parent);
  source.hasListener = true;
  dropRoot(source);
  new Traced(promise, new Trace(stopHooks, source, runs, root));
}

/** `Promise.all` makes its own promise, and then one for each member that is not a promise of its kind. */
function dropRoot(trace: Trace | undefined): void {
  if (trace !== root) return;
  root = rootBefore;
  rootBefore = undefined;
}

function before(promise: object): void {
  endJob();
  job = Traced.of(promise);
  if (!job) return;
  const { source } = job;
  runs = job.runs;
  isOwn = job.continues;
  job.source = undefined;
  job.runs = NONE;
  job.continues = false;
  if (!source?.carries) return;
  for (const attempts of source.carries) {
    for (const attempt of attempts) {
      if (source.isDetached) attempt.setTraced(false);
      else if (attempt.isOpen) receive(attempt);
    }
  }
}

function receive(attempt: Attempt): void {
  if (!isOwn) runs = [new Received(), ...runs.slice(0, MAX_RUNS - 1)];
  isOwn = true;
  runs[0]?.add(attempt);
}

function settled(promise: object): void {
  const trace = Traced.of(promise);
  if (trace === job) return;
  dropRoot(trace);
  last = promise;
  lastEvent = 'settled';
}

function after(): void {
  const own = isOwn ? runs[0] : undefined;
  if (job && (own || job.group?.collected)) passOn(job, own);
  if (job) job.group = undefined;
  endJob();
}

function passOn(ended: Trace, own: Received | undefined): void {
  const { group } = ended;
  const next = last && Traced.of(last);
  if (next && next === group) {
    for (const member of group.collected ?? NONE) {
      (next.carries ??= []).push(member);
      for (const attempt of member) attempt.setTraced(true);
    }
  }
  if (!own) return;
  // For a `.then` callback, the job's promise is the one that `.then` returned.
  (ended.carries ??= []).push(own);
  if (next && next.seenBy === stopHooks) {
    if (lastEvent === 'listened') next.continues = true;
    // A promise that the job has just made is one that it returns.
    else (next.carries ??= []).push(own);
  } else if (last || !ended.hasListener) {
    // A member of a `Promise.all` ends with no event, unless it is the last. So does a `return` of an older promise.
    if (!last && group) (group.collected ??= []).push(own);
    for (const attempt of own) {
      attempt.setTraced(false);
      if (last && attempt.isOpen) untraced.add(attempt);
    }
  }
}

function endJob(): void {
  job = last = root = rootBefore = undefined;
  runs = NONE;
  isOwn = false;
}
