import fc from 'fast-check';
import { scenario, waitFor, type Scope } from '../support/index.js';
import { Clients } from './clients.js';
import { checkSteps } from './property.js';

const step = fc.record({
  do: fc.constantFrom('set', 'set', 'down', 'down', 'down', 'wait', 'wait', 'cancel', 'delete', 'expire'),
  client: fc.nat(2),
  count: fc.integer({ min: 1, max: 3 }),
  resend: fc.boolean(),
});

interface Wait {
  cancellation: AbortController;
  expected: string;
  outcome: string;
}

async function check(scope: Scope, fault?: [string, string]): Promise<string[]> {
  const clients = await Clients.open(scope, fault);
  const seen = new Set<string>();
  await checkSteps(step, async (steps, name) => {
    let count = 0;
    const waits: Wait[] = [];
    const pending = () => waits.filter(({ expected }) => expected === 'waiting');
    const endRound = (expected: string) => {
      count = 0;
      for (const wait of pending()) wait.expected = expected;
    };

    for (const { do: action, client, count: wanted, resend } of steps) {
      clients.resend = resend;
      const latch = clients.all[client].getCountDownLatch(name);
      if (action === 'set') {
        expect(await latch.trySetCount(wanted)).toBe(count === 0);
        count ||= wanted;
      } else if (action === 'down') {
        if (--count <= 0) endRound('open');
        expect(await latch.countDown()).toBe(count);
      } else if (action === 'wait') {
        const wait = {
          cancellation: new AbortController(),
          expected: count ? 'waiting' : 'open',
          outcome: 'waiting',
        };
        waits.push(wait);
        latch.wait({ signal: wait.cancellation.signal }).then(
          () => (wait.outcome = 'open'),
          (error: Error) => (wait.outcome = error.name),
        );
      } else if (action === 'cancel') {
        for (const wait of pending().slice(0, 1)) {
          wait.expected = 'AbortError';
          wait.cancellation.abort();
        }
      } else if (action === 'delete') {
        expect(await latch.delete()).toBe(count > 0);
        endRound('LockLostError');
      } else {
        for (const key of await scope.keys(`${scope.prefix}:*:${name}`))
          await scope.command('PEXPIRE', key, '0');
        endRound('LockLostError');
        clients.nudge();
      }
      expect(await latch.getCount()).toBe(count);
      await waitFor(() =>
        waits.every(({ expected, outcome }) => expected === 'waiting' || outcome !== 'waiting'),
      );
      expect(waits.map(({ outcome }) => outcome)).toEqual(waits.map(({ expected }) => expected));
    }
    for (const wait of waits) {
      seen.add(wait.outcome);
      wait.cancellation.abort();
    }
  });
  return [...seen];
}

scenario('the latch behaves as its model', async (scope) => {
  expect(await check(scope)).toEqual(expect.arrayContaining(['open', 'AbortError', 'LockLostError']));
});

scenario('the model exposes a countDown that counts again when resent', async (scope) => {
  await expect(check(scope, ['elseif counted or count', 'elseif count'])).rejects.toThrow(/Expected: \d/);
});
