/*
 * Random programs, as JavaScript source. Redlatch tells callers apart by their context and by the functions on the
 * async stack, so one recursive interpreter would not look to it like an application.
 *
 * `at1`, `at2`... are the `Place`s through which a program reports to the referee. No program deadlocks by its own
 * logic: whatever a holder or a queue waits for has a `waitMs`, and no job awaits a queue.
 */
import fc from 'fast-check';

/** A lock that programs take. */
export interface Target {
  /** Source that gives a new lock object. */
  source: string;
  names: string[];
  reads?: boolean;
  permits?: number;
}

interface Attempt {
  target: number;
  /** One object for all, one for this attempt, or a new one for every call. */
  object: 'shared' | 'own' | 'fresh';
  /** `patient` has no limit wherever that cannot deadlock. */
  wait: 0 | 10 | 50 | 'patient';
  /** A fixed lease so short that it often runs out. */
  expires: boolean;
  body: Step[];
}

const QUEUES = ['fastq', 'asyncQueue', 'pQueue'] as const;
const STARTS = ['call', 'then', 'timer', 'immediate', 'tick', 'emitter', 'detached', ...QUEUES] as const;
const ROUTES = ['direct', 'service', 'slowService', 'chain', 'parallel', 'retry'] as const;
const UNLOCKS = ['plain', 'always', 'guarded', 'hold'] as const;

type Step =
  | { do: 'sleep'; ms: number }
  | { do: 'work' }
  | { do: 'call'; skip: number }
  | ({ do: 'withLock' } & Attempt)
  | ({
      do: 'lock';
      method: 'lock' | 'tryLock';
      route: (typeof ROUTES)[number];
      unlock: (typeof UNLOCKS)[number];
      /** How long a caller that got no hold takes to reach its `finally`. */
      lingerMs?: number;
    } & Attempt)
  | { do: 'start'; by: (typeof STARTS)[number]; body: Step[] }
  | { do: 'enqueue'; queue: (typeof QUEUES)[number]; body: Step[] }
  | { do: 'branch'; bodies: Step[][] }
  | { do: 'race'; ms: number; body: Step[] }
  | { do: 'asOwner'; body: Step[] }
  | { do: 'reenter'; awaited: boolean; body: Step[] };

export interface Program {
  /** A handler calls only later ones. */
  handlers: Step[][];
  /** Each calls a handler `times` times in one tick, in one of two processes. */
  requests: {
    handler: number;
    times: number;
    afterMs: number;
    process: number;
    workMs?: number;
    /** Which of these calls gives up before it locks, and still runs its `finally`. */
    invalid?: number;
  }[];
}

const pause = fc.constantFrom(0, 2, 8, 30);

function step<D extends Step['do']>(
  weight: number,
  name: D,
  fields: { [K in keyof Omit<Extract<Step, { do: D }>, 'do'>]: fc.Arbitrary<Extract<Step, { do: D }>[K]> },
) {
  return {
    weight,
    arbitrary: fc.record({ do: fc.constant(name), ...fields }) as unknown as fc.Arbitrary<Step>,
  };
}

function steps(depth: number, minLength = 0): fc.Arbitrary<Step[]> {
  const leaves = [step(5, 'sleep', { ms: pause }), step(2, 'call', { skip: fc.nat(1) })];
  if (depth === 0) return fc.array(fc.oneof(...leaves), { maxLength: 1 });
  const body = steps(depth - 1);
  const attempt = {
    target: fc.constantFrom(0, 0, 1, 2),
    object: fc.constantFrom('shared', 'shared', 'own', 'fresh'),
    wait: fc.constantFrom(0, 10, 50, 'patient'),
    expires: fc.constantFrom(false, false, false, true),
    body,
  };
  const any = fc.oneof(
    { withCrossShrink: true },
    ...leaves,
    step(7, 'withLock', attempt),
    step(7, 'lock', {
      ...attempt,
      method: fc.constantFrom('tryLock', 'lock'),
      route: fc.constantFrom('direct', ...ROUTES),
      unlock: fc.constantFrom(...UNLOCKS),
    }),
    step(4, 'start', { by: fc.constantFrom(...STARTS), body }),
    step(2, 'enqueue', { queue: fc.constantFrom(...QUEUES), body }),
    step(2, 'branch', { bodies: fc.array(body, { minLength: 2, maxLength: 3 }) }),
    step(1, 'race', { ms: pause, body }),
    step(2, 'asOwner', { body }),
    step(2, 'reenter', { awaited: fc.boolean(), body }),
  );
  return fc.array(any, { minLength, maxLength: 3 });
}

export const programs: fc.Arbitrary<Program> = fc.record({
  handlers: fc.array(steps(4, 1), { minLength: 1, maxLength: 3 }),
  requests: fc.array(
    fc.record({
      handler: fc.nat(2),
      times: fc.integer({ min: 1, max: 3 }),
      afterMs: pause,
      process: fc.constantFrom(0, 0, 0, 1),
    }),
    { minLength: 1, maxLength: 3 },
  ),
});

function mostly<const T>(usual: T, ...others: T[]): fc.Arbitrary<T> {
  return fc.oneof({ weight: 2, arbitrary: fc.constant(usual) }, fc.constantFrom(...others));
}

/** Many runs of one function, over several leases. Some work for longer than a lease that is no longer renewed. */
export function crowds(watchdogMs: number): fc.Arbitrary<Program> {
  const { arbitrary: lock } = step(1, 'lock', {
    target: fc.constantFrom(0, 1),
    object: mostly('shared', 'own', 'fresh'),
    wait: mostly(0, 10, 50, 'patient'),
    expires: mostly(false, true),
    body: fc.constant([{ do: 'work' }]),
    method: fc.constantFrom('tryLock', 'lock'),
    route: mostly('slowService', ...ROUTES),
    unlock: mostly('always', ...UNLOCKS),
    lingerMs: fc.constantFrom(0, 8, 1.5 * watchdogMs, 2.5 * watchdogMs),
  });
  const moments = [0, 0, 0.02, 0.5, 1.2, 1.2, 1.5, 2.2, 3].map((leases) => leases * watchdogMs);
  const request = fc.record({
    handler: fc.constant(0),
    times: mostly(1, 2, 3),
    afterMs: fc.constantFrom(...moments),
    process: fc.nat(1),
    workMs: fc.constantFrom(...moments),
    invalid: mostly(-1, 0, 1, 2),
  });
  return fc.record({
    handlers: lock.map((step) => [[step]]),
    requests: fc.array(request, { minLength: 3, maxLength: 8 }),
  });
}

/** The wrappers of an application. `get` gives a lock object. */
const HELPERS: Record<string, string> = {
  service: `async function service(get, method, options) {
    return await get()[method](options);
  }`,
  slowService: `async function slowService(get, method, options) {
    await sleep(0);
    return await get()[method](options);
  }`,
  chain: `function chain(get, method, options) {
    return sleep(0).then(() => get()[method](options)).finally(() => sleep(0));
  }`,
  parallel: `async function parallel(get, method, options) {
    return (await Promise.all([sleep(0).then(() => get()[method](options)), sleep(1)]))[0];
  }`,
  retry: `async function retry(get, method, options) {
    for (let left = 3; left > 0; left--) {
      const hold = await get()[method](options).catch(refused);
      if (hold) return hold;
      await sleep(3);
    }
    return null;
  }`,
  release: `async function release(get) {
    await get().unlock();
  }`,
  releaseIfHeld: `async function releaseIfHeld(get) {
    const lock = get();
    if (await lock.isHeldByCurrentOwner()) await lock.unlock();
  }`,
};

const START: Record<(typeof STARTS)[number], (job: string) => string> = {
  call: (job) => `void (${job})();`,
  then: (job) => `void Promise.resolve().then(${job});`,
  timer: (job) => `setTimeout(${job}, 2);`,
  immediate: (job) => `setImmediate(${job});`,
  tick: (job) => `process.nextTick(${job});`,
  emitter: (job) => `emitter.emit('job', ${job});`,
  detached: (job) => `void locks.detached(${job});`,
  fastq: (job) => `void fastq.push(${job});`,
  asyncQueue: (job) => `void asyncQueue.push(${job});`,
  pQueue: (job) => `void pQueue.add(${job});`,
};
const ENQUEUE = { fastq: 'fastq.push', asyncQueue: 'asyncQueue.pushAsync', pQueue: 'pQueue.add' };

const lines = (...parts: (string | false)[]) => parts.filter(Boolean).join('\n');
const caught = (source: string) => lines('try {', source, '} catch (error) { refused(error); }');

function indent(source: string): string {
  let depth = 0;
  const place = (line: string) => {
    if (/^[}\]]/.test(line)) depth--;
    const placed = '  '.repeat(depth) + line;
    if (/[{[]$/.test(line)) depth++;
    return placed;
  };
  return lines(...source.split('\n').map((line) => place(line.trim())));
}

/** The body of a function that one process runs once. It returns the handlers. */
export function sourceOf({ handlers }: Program, targets: Target[]): string {
  let serial = 0;
  let current = 0;

  const block = (body: Step[], at: string) => lines(...body.map((step) => statement(step, at)));
  const job = (body: Step[], at: string, last: string | false = false) =>
    lines(`async function job${++serial}() {`, block(body, at), last, '}');
  const callback = (body: Step[], at: string) =>
    lines('async (hold) => {', `${at}.enter(hold);`, block(body, at), `${at}.leave();`, '}');

  function options({ wait, expires }: Attempt, at: string): string {
    return `{ waitMs: ${wait === 'patient' ? `${at}.patience` : wait}${expires ? ', leaseMs: 20' : ''} }`;
  }

  function bare(step: Extract<Step, { do: 'lock' }>, at: string, id: number): string {
    const { source } = targets[step.target];
    const lock = { shared: `shared${step.target}`, own: `lock${id}`, fresh: source }[step.object];
    const [hold, direct] = [`hold${id}`, step.route === 'direct'];
    const take = direct
      ? `${lock}.${step.method}(${options(step, at)})`
      : `${step.route}(() => ${lock}, '${step.method}', ${options(step, at)})`;
    const section = lines(`${at}.enter(${hold});`, block(step.body, at), `${at}.leave();`);
    const unguarded = direct ? `await ${lock}.unlock();` : `await release(() => ${lock});`;
    const guarded = direct
      ? `if (await ${lock}.isHeldByCurrentOwner()) ${unguarded}`
      : `await releaseIfHeld(() => ${lock});`;
    const unlock = { plain: unguarded, always: unguarded, guarded, hold: `await ${hold}.unlock();` }[
      step.unlock
    ];
    const ending = lines('} finally {', step.unlock !== 'hold' && `${at}.unlocking();`, unlock, '}');
    const attempt = `const ${hold} = ${step.lingerMs === undefined ? '' : `${at}.isInvalid ? null : `}await ${take};`;
    const linger = `await sleep(${step.lingerMs});`;
    const failure = step.lingerMs
      ? lines('} else {', linger, '}', '} catch (error) {', 'refused(error);', linger)
      : '}';
    return lines(
      step.object === 'own' && `const ${lock} = ${source};`,
      caught(
        step.unlock === 'always' || step.unlock === 'guarded'
          ? lines('try {', attempt, `if (${hold}) {`, section, failure, ending)
          : lines(attempt, `if (${hold}) try {`, section, ending),
      ),
    );
  }

  function statement(step: Step, at: string): string {
    const id = ++serial;
    const inner = `at${id}`;
    const from = (call: string) => `const ${inner} = ${at}.${call};`;
    switch (step.do) {
      case 'sleep':
        return `await sleep(${step.ms});`;
      case 'work':
        return `await sleep(${at}.workMs);`;
      case 'call': {
        const callee = current + 1 + step.skip;
        return callee < handlers.length ? `await handler${callee}(${at});` : 'await null;';
      }
      case 'withLock': {
        const lock = step.object === 'shared' ? `shared${step.target}` : targets[step.target].source;
        const call = `await ${lock}.withLock(${callback(step.body, inner)}, ${options(step, inner)});`;
        return lines(from(`attempt(${step.target})`), caught(call));
      }
      case 'lock':
        return lines(from(`attempt(${step.target}, 'bare')`), bare(step, inner, id));
      case 'start':
        return lines(
          from(step.by in ENQUEUE ? "apart('queued')" : 'apart()'),
          START[step.by](job(step.body, inner, `${inner}.end();`)),
        );
      case 'enqueue':
        return lines(
          from('queued()'),
          `if (!${at}.isQueued) await ${ENQUEUE[step.queue]}(${job(step.body, inner)});`,
        );
      case 'branch':
        return lines('await Promise.all([', ...step.bodies.map((body) => `(${job(body, at)})(),`), ']);');
      case 'race':
        return lines(
          from('racing()'),
          `await Promise.race([sleep(${step.ms}), (${job(step.body, inner, `${inner}.end();`)})()]);`,
          `${inner}.abandon();`,
        );
      case 'asOwner':
        return lines(from('owner()'), `await locks.asOwner(${job(step.body, inner)});`);
      case 'reenter': {
        const call = `${at}.hold.reenter(${callback(step.body, inner)}, { waitMs: 50 })`;
        return lines(
          `if (${at}.hold) {`,
          from(`reentry(${step.awaited ? "'awaited'" : ''})`),
          step.awaited ? caught(`await ${call};`) : `void ${call}.catch(refused).then(() => ${inner}.end());`,
          '}',
        );
      }
    }
  }

  const functions = lines(
    ...handlers.map((body, index) => {
      current = index;
      return lines(`async function handler${index}(at) {`, block(body, 'at'), '}');
    }),
  );
  return indent(
    lines(
      ...targets.map(
        ({ source }, index) => functions.includes(`shared${index}`) && `const shared${index} = ${source};`,
      ),
      ...Object.entries(HELPERS).map(([name, source]) => functions.includes(` ${name}(`) && source),
      functions,
      `return [${handlers.map((_, index) => `handler${index}`).join(', ')}];`,
    ),
  );
}
