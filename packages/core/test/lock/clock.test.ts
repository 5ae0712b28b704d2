import { LockLostError } from 'redlatch';
import { Scope, sharedServers } from '../support/index.js';

// These change the clock of the whole file, so they run one at a time.
async function withJump(ms: number, check: (remainingMs: number, unlocking: Promise<void>) => Promise<void>) {
  const scope = new Scope('ioredis', await sharedServers(1));
  await scope.run(async () => {
    const hold = await (await scope.client()).getLock(scope.name).lock({ leaseMs: 60_000 });
    const now = Date.now;
    const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + ms);
    scope.defer(() => clock.mockRestore());
    await check(hold.remainingMs, hold.unlock());
  });
}

test('a wall clock that is set back does not lengthen a lease', () =>
  withJump(-3_600_000, async (remainingMs, unlocking) => {
    expect(remainingMs).toBeGreaterThan(30_000);
    expect(remainingMs).toBeLessThan(60_000);
    await unlocking;
  }));

test('a suspend, which only the wall clock shows, ends a lease at once', () =>
  withJump(61_000, async (remainingMs, unlocking) => {
    await expect(unlocking).rejects.toThrow(LockLostError);
    expect(remainingMs).toBe(0);
  }));
