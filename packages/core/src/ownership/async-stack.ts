// V8's async stack trace lists the functions that await the running one. It follows a promise to its listener,
// and stops at a promise that has none or several.

type Resolve = (value: never) => void;

const FIRST_DEPTH = 16;
const NO_FRAMES: readonly Frame[] = [];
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

/** A function, known by where it is defined so that anonymous and minified ones differ too, and a place in it. */
interface Frame {
  readonly fn: string;
  readonly place: string;
  /** Its index in each `Promise.all` or the like that awaits it, innermost first. */
  readonly branch: readonly number[];
}

/** The async functions at work at one moment. Taking it is cheap; the first question decodes it. */
export class Stack {
  #captured: object | undefined = capture(2 * FIRST_DEPTH);
  /** Innermost first, each at its call. The last is the function that the event loop had resumed. */
  #running: readonly Frame[] = NO_FRAMES;
  /** The functions that awaited those, each at its `await`. */
  #awaiting: readonly Frame[] = NO_FRAMES;
  /** How many of `#running` share the innermost one's async context. */
  #sharingContext = 0;

  get isAwaited(): boolean {
    return this.#decoded().#awaiting.length > 0;
  }

  /**
   * How far out the nearest function is that was awaiting `earlier`, and has moved on to here. `Infinity` if there is
   * none. One that is still at the same `await` proves nothing: it may be waiting for many branches. With `since`, only
   * a function counts that was at that `await` by then already.
   */
  distanceFrom(earlier: Stack, since?: Stack): number {
    const all = earlier.#decoded().#awaiting;
    const before = since ? all.filter((frame) => includes(since.#decoded().#awaiting, frame)) : all;
    const index = this.#flow().findIndex((frame) => hasMoved(frame, before) && !includes(all, frame));
    return index < 0 ? Infinity : index;
  }

  /** How far out in `earlier` the first function is that has moved on to here. */
  depthIn(earlier: Stack): number {
    const flow = this.#flow();
    return earlier.#decoded().#awaiting.findIndex((frame) => hasMoved(frame, flow));
  }

  /**
   * Whether every function that seems to have moved on from `earlier` is in fact another run of it: one in another branch
   * of a `Promise.all` or, given `marked`, one that would have the context that was set there.
   */
  isAnotherRun(earlier: Stack, marked?: Stack): boolean {
    // Spares the usual unlock the decoding of a second stack.
    if (!marked && this.#flow().every(({ branch }) => branch.length === 0)) return false;
    const all = earlier.#decoded().#awaiting;
    const reached = marked ? marked.#decoded().#running.slice(0, marked.#sharingContext) : NO_FRAMES;
    const pairs = this.#flow()
      .filter((frame) => !includes(all, frame))
      .flatMap((frame) => all.filter(({ fn }) => fn === frame.fn).map((before) => ({ frame, before })));
    return (
      pairs.length > 0 &&
      pairs.every(
        ({ frame, before }) =>
          frame.branch.some((index, level) => index !== (before.branch[level] ?? index)) ||
          (reached.some(({ fn }) => fn === frame.fn) && !includes((marked as Stack).#awaiting, before)),
      )
    );
  }

  /** Whether all that has moved on from `earlier` is at the very call where `begun` was, as another run of it would be. */
  repeats(begun: Stack, earlier: Stack): boolean {
    const resumed = this.#decoded().#running.at(-1);
    const isSameCall = resumed !== undefined && includes(begun.#decoded().#running, resumed);
    return isSameCall && !this.#awaiting.some((frame) => hasMoved(frame, earlier.#decoded().#awaiting));
  }

  /** Whether one function was awaiting both. */
  sharesAwaiter(other: Stack): boolean {
    return this.#decoded().#awaiting.some(({ fn }) =>
      other.#decoded().#awaiting.some((frame) => frame.fn === fn),
    );
  }

  /** The function that the event loop resumed, and those that await it. */
  #flow(): Frame[] {
    const resumed = this.#decoded().#running.at(-1);
    return [{ fn: '', branch: [], ...resumed, place: 'running' }, ...this.#awaiting];
  }

  #decoded(): this {
    if (!this.#captured) return this;
    const sites = callSites(this.#captured);
    const running = sites.filter((site) => !site.isAsync());
    const eventLoop = running.findIndex((site) => site.getFileName() === 'node:internal/process/task_queues');
    const switched = running.findIndex((site) =>
      /^node:.*async_(hooks|local_storage)/.test(site.getFileName() ?? ''),
    );
    const awaiting: Frame[] = [];
    let branch: number[] = [];
    for (const site of sites.filter((each) => each.isAsync()).reverse()) {
      const index = site.getPromiseIndex();
      if (index === null) awaiting.unshift(frameOf(site, branch));
      else branch = [index, ...branch];
    }
    this.#running = (eventLoop < 0 ? running : running.slice(0, eventLoop)).map((site) =>
      frameOf(site, branch),
    );
    this.#awaiting = awaiting;
    this.#sharingContext = switched < 0 ? running.length : switched;
    this.#captured = undefined;
    return this;
  }
}

function frameOf(site: NodeJS.CallSite, branch: readonly number[]): Frame {
  return {
    fn: `${site.getFileName()}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()}`,
    place: `${site.getLineNumber()}:${site.getColumnNumber()}`,
    branch,
  };
}

function includes(frames: readonly Frame[], { fn, place }: Frame): boolean {
  return frames.some((frame) => frame.fn === fn && frame.place === place);
}

function hasMoved(frame: Frame, before: readonly Frame[]): boolean {
  return before.some(({ fn }) => fn === frame.fn) && !includes(before, frame);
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
