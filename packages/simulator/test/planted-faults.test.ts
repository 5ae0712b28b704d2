import { createHash } from 'node:crypto';
import type { RedisAdapter, Runtime } from 'redlatch';
import type { Violation } from '../src/check/violation.js';
import { planFor } from '../src/plan.js';
import { loadLua } from '../src/server/index.js';
import { type Options, simulate } from '../src/simulate.js';
import { FIXED_SEEDS } from './fixed-seeds.js';

const sha1 = (text: string): string => createHash('sha1').update(text).digest('hex');

/** Changes the script on its way to the server. */
function inLua(original: string, faulty: string): Options {
  const changedShas = new Map<string, string>();
  const change = (source: string): string => {
    if (!source.includes(original)) throw new Error(`The script no longer contains: ${original}`);
    const changed = source.replace(original, faulty);
    changedShas.set(sha1(source), sha1(changed));
    return changed;
  };
  return {
    wrapAdapter: (adapter) => ({
      ...adapter,
      run: ({ script, ...call }) =>
        adapter.run({
          ...call,
          script: call.command === 'EVAL' ? change(script) : (changedShas.get(script) ?? script),
        }),
    }),
  };
}

function withSlowClock(adapter: RedisAdapter): RedisAdapter {
  const runtime = adapter.runtime as Runtime;
  return {
    ...adapter,
    runtime: {
      ...runtime,
      now: () => runtime.now() / 2,
      wallNow: () => Math.floor(runtime.wallNow() / 2),
      setTimer: (callback, delayMs) => runtime.setTimer(callback, delayMs * 2),
    },
  };
}

/** Runs the fixed seeds until one shows a violation of that kind. */
async function firstSeedWith(kind: Violation['kind'], options: Options): Promise<number | undefined> {
  const vm = await loadLua();
  for (const seed of FIXED_SEEDS.filter((each) => planFor(each).scenario === 'mixed')) {
    const { violations } = await simulate(vm, seed, options);
    const stale = violations.find(({ detail }) => detail.includes('The script no longer contains'));
    if (stale) throw new Error(stale.detail);
    if (violations.some((violation) => violation.kind === kind)) return seed;
  }
  return undefined;
}

it.each<[string, Violation['kind'], Options]>([
  [
    'a release ignores the id',
    'overlap',
    inLua("call('HDEL', key, 'l:' .. id) == 0", "call('EXISTS', key) == 0"),
  ],
  [
    'tokens do not rise',
    'falling-token',
    inLua('math.max(counter + 1, tonumber(args.proposal) or now_us)', 'counter'),
  ],
  [
    'a renewal succeeds but prolongs nothing',
    'overlap',
    inLua('holder.expires or 0, now + ms', 'holder.expires or now + ms'),
  ],
  ['a semaphore admits one too many', 'exceeded-permits', inLua('<= info.limit', '<= info.limit + 1')],
  [
    'an attempt that was given up takes the lock',
    'orphaned-lock',
    inLua('if not is_newest and', 'if false and'),
  ],
  ["the client's clock runs at half speed", 'overlap', { wrapAdapter: withSlowClock }],
])('the fixed seeds find that %s', async (_, kind, options) => {
  expect(await firstSeedWith(kind, options)).toBeDefined();
});
