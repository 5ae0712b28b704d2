// Async context flows down from a function to all that it starts. The outcome of an attempt flows up, to the functions
// that await it. V8's promise hooks show that way, and so tell apart two runs of one function.
//
// V8 runs each promise callback, and each part of an async function between two awaits, as a job. The hooks do not say
// whose job it is. `passOn` infers that from the last thing that the job did.
import { promiseHooks } from 'node:v8';
import { type Attempt, nextSerial } from './attempt.js';
import type { Held } from './held.js';
import { Received } from './received.js';

/** How many of the runs that led to a job it can see into. */
const MAX_RUNS = 16;
const NONE: readonly never[] = [];
// Fake timers replace the global one.
const { queueMicrotask } = globalThis;
const NO_HOOKS = (): void => undefined;

/** What a run had received by the moment `until`. Work that it started then does not see its later attempts. */
export interface Run<H extends Held = Held> {
  readonly received: Received<H>;
  readonly until: number;
}

/** What is known of one promise. */
class Trace {
  readonly madeIn = jobs;
  isSettled = false;
  listeners = 0;
  /** What its listener receives. If it has several, as the tail of a queue has, there is no telling which one asked. */
  carries: (Received | Attempt)[] | undefined = undefined;
  isDetached = false;
  /** For the promise of a `Promise.all` or the like: how many members it has, and what they have carried so far. */
  members = 0;
  collected: Received[] | undefined = undefined;
  /** Its job is the next part of the run `runs[0]`, and not something that the run has started. */
  continues = false;

  constructor(
    /** The hooks under which it was last made or listened to. */
    public seenBy: unknown,
    /** Until its job runs: the promise that it listens to, what it inherits, and the `Promise.all` it may be part of. */
    public source?: Trace,
    public runs: readonly Run[] = NONE,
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

let jobs = 0;
/** The promise of the last job, if that job only makes it follow a promise that it was resolved with. */
let adopter: Trace | undefined;

let users = 0;
let stopHooks: (() => void) | undefined;

/** The running job, the runs that it sees, nearest first, and whether the nearest is its own. */
let job: Trace | undefined;
let runs: readonly Run[] = NONE;
let isOwn = false;
/** What the job did last, and to which promise. That is undefined for one older than the hooks. */
let lastEvent: 'made' | 'listened' | 'settled' | undefined;
let last: Trace | undefined;
/** The promise that it settled before it did anything else. */
let first: Trace | undefined;
/** The newest promise that is pending, listens to none and has no listener, and the one before it. */
let root: Trace | undefined;
let rootBefore: Trace | undefined;

/** Attempts that reached a promise older than the hooks. Whoever awaits that promise does not receive them. */
const early = new Set<Attempt>();

/** The hooks slow every promise of the process. They run until each caller has called the returned function. */
export function traceOutcomes(): () => void {
  users++;
  stopHooks ??= startHooks();
  return () => {
    if (--users > 0) return;
    stopHooks?.();
    stopHooks = undefined;
    early.clear();
    endJob();
  };
}

/** Whoever awaits `promise` receives `attempt`. */
export function carry(promise: Promise<unknown>, attempt: Attempt): void {
  traceOf(promise).carries = [attempt];
  attempt.setTraced(stopHooks !== NO_HOOKS);
}

/** Whoever awaits `promise` receives none of the attempts that led to it. */
export function detach(promise: Promise<unknown>): void {
  traceOf(promise).isDetached = true;
}

/** What the running job has received goes no further. */
export function stopCarrying(): void {
  if (isOwn) loseTrace((runs[0] as Run).received);
  isOwn = false;
}

/** The run of the running function, if it has received anything, and then those that called or started it. */
export function runsHere<H extends Held>(): readonly Run<H>[] {
  return runs as readonly Run<H>[];
}

export function isOwnRun(run: Run): boolean {
  return isOwn && run === runs[0];
}

export function earlyAttempts<H extends Held>(): Attempt<H>[] {
  return [...early] as Attempt<H>[];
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

function startHooks(): () => void {
  try {
    return promiseHooks.createHook({ init, before, settled, after }) as () => void;
  } catch {
    // Bun has none. Nothing is received there, and async context alone has to serve.
    return NO_HOOKS;
  }
}

function traceOf(promise: object): Trace {
  let trace = Traced.of(promise);
  if (!trace) new Traced(promise, (trace = new Trace(stopHooks)));
  trace.seenBy = stopHooks;
  return trace;
}

function init(promise: object, parent: object | undefined): void {
  const source = parent && traceOf(parent);
  if (source) {
    source.listeners++;
    dropRoot(source);
    if (root) root.members++;
    last = new Trace(stopHooks, source, runs, root);
  } else {
    rootBefore = root;
    last = root = new Trace(stopHooks);
  }
  lastEvent = source ? 'listened' : 'made';
  new Traced(promise, last);
}

/** Goes back to the root before, since `Promise.all` makes a promise of its own for each member that is not one. */
function dropRoot(trace: Trace | undefined): void {
  if (trace !== root) return;
  root = rootBefore;
  rootBefore = undefined;
}

/** Gives the promise that `trace` has listened to, if any, and forgets it. */
function takeSource(trace: Trace): Trace | undefined {
  const { source } = trace;
  trace.source = undefined;
  trace.runs = NONE;
  if (!source || source.isSettled) return source;
  // `await` wraps a value that is no promise in one, and V8 names the function's own promise as its parent.
  source.listeners--;
  return undefined;
}

function before(promise: object): void {
  endJob();
  jobs++;
  job = Traced.of(promise);
  adopter = job?.source ? undefined : job;
  if (!job) return;
  runs = job.runs;
  isOwn = job.continues;
  job.continues = false;
  const source = takeSource(job);
  if (source?.carries) unload(source);
  // Jobs that were queued before this one began are not of its making.
  if (isOwn) queueMicrotask(() => (adopter = undefined));
}

function unload(source: Trace): void {
  for (const each of source.carries ?? NONE) {
    if (source.listeners === 1 && !source.isDetached) receive(each);
    else loseTrace(each instanceof Received ? each : [each]);
  }
  source.carries = undefined;
}

function receive(outcome: Received | Attempt): void {
  const attempts = outcome instanceof Received ? outcome : outcome.isOpen ? [outcome] : NONE;
  const [any] = attempts;
  if (!any) return;
  // Taking over from the run that has ended keeps a long chain of promises linear.
  const received = isOwn ? (runs[0] as Run).received : attempts === outcome ? outcome : new Received();
  if (attempts === outcome) received.passOn();
  // What is taken over needs no more, unless its trace was lost on the way.
  if (received !== outcome || !any.isTraced) {
    for (const attempt of attempts) {
      attempt.setTraced(true);
      received.add(attempt);
    }
  }
  runs = [{ received, until: nextSerial() }, ...(isOwn ? runs.slice(1) : runs.slice(0, MAX_RUNS - 1))];
  isOwn = true;
}

function settled(promise: object): void {
  const trace = Traced.of(promise);
  if (trace) {
    trace.isSettled = true;
    if (trace === job) return;
    takeSource(trace);
    dropRoot(trace);
  }
  last = trace?.seenBy === stopHooks ? trace : undefined;
  if (!lastEvent) first = last;
  lastEvent = 'settled';
}

function after(): void {
  if (!job) return endJob();
  const { group } = job;
  job.group = undefined;
  if (group?.collected && last === group) group.carries = [...group.collected, ...(group.carries ?? NONE)];
  if (isOwn) passOn((runs[0] as Run).received, job, group);
  endJob();
}

/** Hands what the ending job has received to whatever comes next in its flow. */
function passOn(own: Received, ended: Trace, group: Trace | undefined): void {
  // A `.then` callback: the job's promise is the one that `.then` returned.
  const isChained = ended.listeners > 0;
  if (isChained) giveTo(ended, own);
  else awaitReturn(own, last);

  if (lastEvent === 'settled' && last) {
    // A function has returned. If nobody awaits it, it is a wrapper such as p-queue, which resolved a promise first.
    const target = last.listeners === 0 && first ? first : last;
    giveTo(target, own);
    if (target.listeners === 0 && !isChained) loseTrace(own);
  } else if (isChained) {
    return;
  } else if (lastEvent === 'settled') {
    loseTrace(own);
    for (const attempt of own) early.add(attempt);
  } else if (lastEvent === 'listened') {
    // It awaits again.
    (last as Trace).continues = true;
  } else if (!lastEvent && group && group.members > 1 && !group.isSettled) {
    // A member of a `Promise.all` does nothing that shows, unless it is the last.
    (group.collected ??= []).push(own);
  } else {
    // A callback that nothing follows yet.
    giveTo(ended, own);
    loseTrace(own);
  }
}

/**
 * No hook fires when a function returns a promise. But V8 then queues a job for the function's own promise, which is
 * older than the ending job, and that is the last job which the ending one has queued.
 */
function awaitReturn(own: Received, guessed: Trace | undefined): void {
  const endedAt = jobs;
  queueMicrotask(() => {
    if (!adopter || adopter.madeIn >= endedAt) return;
    if (guessed) guessed.continues = false;
    giveTo(adopter, own);
    for (const attempt of own) attempt.setTraced(adopter.listeners > 0);
  });
}

function giveTo(trace: Trace, own: Received): void {
  (trace.carries ??= []).push(own);
}

function loseTrace(attempts: Iterable<Attempt>): void {
  for (const attempt of attempts) attempt.setTraced(false);
}

function endJob(): void {
  job = last = first = root = rootBefore = lastEvent = undefined;
  runs = NONE;
  isOwn = false;
}
