// V8's async stack trace lists the functions that await the running one. It follows a promise to its listener,
// and stops at a promise that has none or several.

type Resolve = (value: never) => void;

const FIRST_DEPTH = 16;
const NO_FRAMES: readonly Frame[] = [];
let tags = 0;
const forever = (): Promise<never> => new Promise(() => undefined);

/** Makes the trace go on from `promise` to the promise that `resolve` belongs to. It never calls `resolve`. */
export function continueTrace(promise: Promise<unknown>, resolve: Resolve): void {
  void promise.then(forever).then(resolve);
}

/** Returns a new name, which shows in the trace of all code that `promise` is waiting for. */
export function tagTrace(promise: Promise<unknown>, resolve: Resolve): string {
  const tag = `redlatch scope ${++tags}`;
  const tagged = async (): Promise<void> => void (await promise);
  continueTrace(Object.defineProperty(tagged, 'name', { value: tag })(), resolve);
  return tag;
}

/** The function names in the trace. It reads only as deep as it must to satisfy `isEnough`. */
export function namesInTrace(isEnough: (names: ReadonlySet<string | null>) => boolean): Set<string | null> {
  for (let depth = FIRST_DEPTH; ; depth *= 8) {
    const sites = callSites(capture(depth));
    const names = new Set(sites.map((site) => site.getFunctionName()));
    if (sites.length < depth || isEnough(names)) return names;
  }
}

/** A function, known by where it is defined so that anonymous and minified ones differ too. */
interface Frame {
  readonly fn: string;
  /** Where it awaits. Undefined for one that is running. */
  readonly place: string | undefined;
}

/** The functions at work at one moment. Taking it is cheap; the first question decodes it. */
export class Stack {
  #captured: object | undefined = capture(2 * FIRST_DEPTH);
  #frames: readonly Frame[] = NO_FRAMES;

  get isAwaited(): boolean {
    return this.decode().some(({ place }) => place);
  }

  /**
   * Whether a function that was awaiting `earlier` is at another place here. One that is at the same `await` proves
   * nothing: it may be waiting for many branches.
   */
  continues(earlier: Stack): boolean {
    return this.decode().some(({ fn, place }) => {
      const before = earlier.decode().filter((frame) => frame.place && frame.fn === fn);
      return before.length > 0 && before.every((frame) => frame.place !== place);
    });
  }

  /** Until this, it keeps alive each function in it and its `this`, such as a timer. */
  decode(): readonly Frame[] {
    if (this.#captured) this.#frames = callSites(this.#captured).map(frameOf);
    this.#captured = undefined;
    return this.#frames;
  }
}

function frameOf(site: NodeJS.CallSite): Frame {
  const awaits = site.isAsync() && site.getPromiseIndex() === null;
  return {
    fn: `${site.getFileName()}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()}`,
    place: awaits ? `${site.getLineNumber()}:${site.getColumnNumber()}` : undefined,
  };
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
