// V8's async stack trace lists the functions that await the running one. It follows a promise to its listener,
// and stops at a promise that has none or several.

type Resolve = (value: never) => void;

const FIRST_DEPTH = 16;
const NO_FRAMES = new Map<string, string>();
const forever = (): Promise<never> => new Promise(() => undefined);

/** Makes the trace go on from `promise` to the promise that `resolve` belongs to. It never calls `resolve`. */
export function continueTrace(promise: Promise<unknown>, resolve: Resolve): void {
  void promise.then(forever).then(resolve);
}

/** Makes `tag` show in the trace of all code that `promise` is waiting for. */
export function tagTrace(tag: string, promise: Promise<unknown>, resolve: Resolve): void {
  const tagged = async (): Promise<void> => void (await promise);
  continueTrace(Object.defineProperty(tagged, 'name', { value: tag })(), resolve);
}

/** The function names in the trace. It reads only as deep as it must to satisfy `isEnough`. */
export function namesInTrace(isEnough: (names: ReadonlySet<string | null>) => boolean): Set<string | null> {
  for (let depth = FIRST_DEPTH; ; depth *= 8) {
    const sites = callSites(capture(depth));
    const names = new Set(sites.map((site) => site.getFunctionName()));
    if (sites.length < depth || isEnough(names)) return names;
  }
}

/** The async functions at work at one moment. Taking it is cheap; the first question decodes it. */
export class Stack {
  #captured: object | undefined = capture(2 * FIRST_DEPTH);
  /** The function that the event loop had resumed, at the bottom of the running ones. */
  #resumed: string | undefined = undefined;
  /** The running functions, each with the place of its call. */
  #running = NO_FRAMES;
  /** The functions that awaited those, each with the place of its `await`. */
  #awaiting = NO_FRAMES;

  get isAwaited(): boolean {
    return this.#decoded().#awaiting.size > 0;
  }

  /**
   * How far out the nearest function is that was awaiting `earlier`, and `also` if given, and has moved on to here.
   * `Infinity` if there is none. One that is still at the same `await` proves nothing: it may be waiting for many branches.
   */
  distanceFrom(earlier: Stack, also = earlier): number {
    const [before, alsoBefore] = [earlier.#decoded().#awaiting, also.#decoded().#awaiting];
    const frames = [[this.#decoded().#resumed ?? '', 'running'] as const, ...this.#awaiting];
    const index = frames.findIndex(
      ([fn, place]) => alsoBefore.has(fn) && (before.get(fn) ?? place) !== place,
    );
    return index < 0 ? Infinity : index;
  }

  /** Whether all that has moved on from `earlier` is at the very call where `begun` was, as another run of it would be. */
  repeats(begun: Stack, earlier: Stack): boolean {
    const fn = this.#decoded().#resumed ?? '';
    const hasMoved = ([each, place]: [string, string]): boolean =>
      (earlier.#decoded().#awaiting.get(each) ?? place) !== place;
    return this.#running.get(fn) === begun.#decoded().#running.get(fn) && ![...this.#awaiting].some(hasMoved);
  }

  /** Whether one function was awaiting both. */
  sharesAwaiter(other: Stack): boolean {
    return [...this.#decoded().#awaiting.keys()].some((fn) => other.#decoded().#awaiting.has(fn));
  }

  #decoded(): this {
    if (!this.#captured) return this;
    this.#running = new Map();
    this.#awaiting = new Map();
    let isBelowEventLoop = false;
    for (const site of callSites(this.#captured)) {
      const file = site.getFileName();
      // A function is known by where it is defined, so that anonymous and minified ones differ too.
      const fn = `${file}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()}`;
      isBelowEventLoop ||= file === 'node:internal/process/task_queues';
      const place = `${site.getLineNumber()}:${site.getColumnNumber()}`;
      if (!site.isAsync() && !isBelowEventLoop) this.#running.set((this.#resumed = fn), place);
      else if (site.isAsync() && site.getPromiseIndex() === null) this.#awaiting.set(fn, place);
    }
    this.#captured = undefined;
    return this;
  }
}

// `Reflect.set` does not throw where `Error` is frozen. The trace is then empty, and no await is seen.
function capture(depth: number): object {
  const { stackTraceLimit } = Error;
  const captured = {};
  Reflect.set(Error, 'stackTraceLimit', depth);
  Error.captureStackTrace(captured);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return captured;
}

/** V8 formats a trace when `stack` is first read. */
function callSites(captured: object): NodeJS.CallSite[] {
  const format: unknown = Reflect.get(Error, 'prepareStackTrace');
  Reflect.set(Error, 'prepareStackTrace', (_: Error, sites: NodeJS.CallSite[]) => sites);
  const { stack } = captured as { stack: NodeJS.CallSite[] | string };
  Reflect.set(Error, 'prepareStackTrace', format);
  return Array.isArray(stack) ? stack : [];
}
