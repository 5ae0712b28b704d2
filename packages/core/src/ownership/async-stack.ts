// V8's async stack trace lists the functions that await the running one. It follows a promise to its listener,
// and stops at a promise that has none or several.

type Resolve = (value: never) => void;

const FIRST_DEPTH = 16;
const MAX_CALLEE_COLUMNS = 30;
const TAG = 'redlatch scope';
const NO_FRAMES: readonly Frame[] = [];
let tags = 0;
const forever = (): Promise<never> => new Promise(() => undefined);

/** Makes the trace go on from `promise` to the promise that `resolve` belongs to. It never calls `resolve`. */
export function continueTrace(promise: Promise<unknown>, resolve: Resolve): void {
  void promise.then(forever).then(resolve);
}

/** Returns a new name, which shows in the trace of all code that `promise` is waiting for. */
export function tagTrace(promise: Promise<unknown>, resolve: Resolve): string {
  const tag = `${TAG} ${++tags}`;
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

/** A function, known by where it is defined so that anonymous and minified ones differ too, and a place in it. */
interface Frame {
  readonly fn: string;
  readonly line: number;
  readonly column: number;
  /** The place is that of an `await`, and not of a call that is running. */
  readonly awaits: boolean;
}

/** The functions at work at one moment. Taking it is cheap; the first question decodes it. */
export class Stack {
  #captured: object | undefined = capture(2 * FIRST_DEPTH);
  #frames: readonly Frame[] = NO_FRAMES;
  /** Those that await the running function, as far as the nearest `withLock` or `asOwner`. */
  #awaiting: readonly Frame[] = NO_FRAMES;

  get isAwaited(): boolean {
    return this.#decoded().#awaiting.length > 0;
  }

  /**
   * Whether a function that was awaiting `earlier` is at another place here. One that is at the same `await` proves
   * nothing: it may be a framework, which awaits every handler there.
   */
  continues(earlier: Stack): boolean {
    const awaiting = earlier.#decoded().#awaiting;
    return this.#decoded().#frames.some((frame) => {
      const before = awaiting.filter(({ fn }) => fn === frame.fn);
      return before.length > 0 && !before.some((each) => isAt(frame, each));
    });
  }

  #decoded(): this {
    if (!this.#captured) return this;
    const sites = callSites(this.#captured);
    const end = sites.findIndex((site) => site.getFunctionName()?.startsWith(TAG));
    this.#frames = sites.map(frameOf);
    this.#awaiting = this.#frames.filter(({ awaits }, index) => awaits && (end < 0 || index < end));
    this.#captured = undefined;
    return this;
  }
}

function frameOf(site: NodeJS.CallSite): Frame {
  return {
    fn: `${site.getFileName()}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()}`,
    line: site.getLineNumber() ?? 0,
    column: site.getColumnNumber() ?? 0,
    awaits: site.isAsync() && site.getPromiseIndex() === null,
  };
}

/** Whether `frame` is at that `await`, or is making the call that stands just after the keyword. */
function isAt(frame: Frame, { line, column }: Frame): boolean {
  const offset = frame.column - column;
  return frame.line === line && offset >= 0 && offset <= (frame.awaits ? 0 : MAX_CALLEE_COLUMNS);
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
