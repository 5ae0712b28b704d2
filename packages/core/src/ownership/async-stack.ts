// V8's async stack trace lists the functions that await the running one. It follows a promise to its listener,
// and stops at a promise that has none or several.

type Resolve = (value: never) => void;

const FIRST_DEPTH = 16;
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

/** The functions on the stack at one moment. Taking it is cheap; the first question decodes it. */
export class Stack {
  #captured: object | undefined = capture(2 * FIRST_DEPTH);
  #running: string[] = [];
  #awaiting: string[] = [];

  /** The functions that were running, innermost first. The last is the one that the event loop had resumed. */
  get running(): readonly string[] {
    this.#decode();
    return this.#running;
  }

  /** The functions that awaited those, up to the first `Promise.all`: above that, they await other branches too. */
  get awaiting(): readonly string[] {
    this.#decode();
    return this.#awaiting;
  }

  #decode(): void {
    if (!this.#captured) return;
    const sites = callSites(this.#captured);
    this.#captured = undefined;
    this.#running = until(
      sites.filter((site) => !site.isAsync()),
      (site) => site.getFileName() === 'node:internal/process/task_queues',
    );
    this.#awaiting = until(
      sites.filter((site) => site.isAsync()),
      (site) => site.getPromiseIndex() !== null,
    );
  }
}

/** Names each function by where it is defined, so that anonymous and minified ones differ too. */
function until(sites: NodeJS.CallSite[], isEnd: (site: NodeJS.CallSite) => boolean): string[] {
  const end = sites.findIndex(isEnd);
  return (end < 0 ? sites : sites.slice(0, end)).map(
    (site) => `${site.getFileName()}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()}`,
  );
}

function capture(depth: number): object {
  const { stackTraceLimit } = Error;
  const captured = {};
  Error.stackTraceLimit = depth;
  Error.captureStackTrace(captured);
  Error.stackTraceLimit = stackTraceLimit;
  return captured;
}

/** V8 formats a trace when `stack` is first read. */
function callSites(captured: object): NodeJS.CallSite[] {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- It is only put back.
  const { prepareStackTrace } = Error;
  Error.prepareStackTrace = (_, sites) => sites;
  try {
    return (captured as { stack: NodeJS.CallSite[] }).stack;
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}
