import {
  expectRising,
  settlesWithin,
  times,
  waitFor,
  type Child,
  type ClientSpec,
  type Target,
} from '../support/index.js';
import { acrossKinds, simulatedContract, type Trial } from './kinds.js';

const patiently = { waitMs: 30_000 };

/** One process with a lock client for each trial. `targets` are the trials' locks in it. */
async function sharedChild(trials: Trial[], specOf = (_: number): ClientSpec => ({})) {
  const child = trials[0].fork();
  const targets = await Promise.all(
    trials.map(async (t, index): Promise<Target> => ({
      ...t.target,
      client: await t.openIn(child, specOf(index)),
    })),
  );
  const lockAll = () => Promise.all(targets.map((target) => child.lock(target, patiently)));
  return { child, targets, lockAll };
}

function allAborted(child: Child, holds: { id: number }[]): Promise<void> {
  return waitFor(async () => (await child.states(holds)).every(({ aborted }) => aborted));
}

acrossKinds(
  'processes that read, modify and write lose no update, and their tokens rise in turn',
  async (trials) => {
    const workers = await times(2, () => sharedChild(trials));
    for (const [index, t] of trials.entries()) {
      const work = { key: `${t.prefix}-counter`, tasks: 4, rounds: 8 };
      const turns = (
        await Promise.all(workers.map(({ child, targets }) => child.increment(targets[index], work)))
      ).flat();
      turns.sort((a, b) => a.value - b.value);
      expect({ [t.kind.id]: turns.map(({ value }) => value) }).toEqual({
        [t.kind.id]: Array.from({ length: 64 }, (_, turn) => turn + 1),
      });
      if (t.is('fenced')) expectRising(turns.map(({ fencingToken }) => fencingToken));
    }
    for (const { child } of workers)
      expect([await child.leave({ closeLocks: true }), child.output]).toEqual([0, '']);
  },
  { needs: ['exclusive'] },
);

simulatedContract(
  'a blocked or stopped holder knows that it lost, and a killed one costs only its lease',
  async (t) => {
    const [child, rival] = [await t.spawn({ watchdogMs: 1000 }), await t.rival()];
    const blocked = await child.lock(t.target, patiently);
    expect((await child.state(blocked, 1050)).remainingMs).toBe(0);

    const stopped = await child.lock(t.target, patiently);
    child.pause();
    const next = await rival.lock(patiently);
    child.resume();
    expect((await child.state(stopped)).remainingMs).toBe(0);
    await waitFor(async () => (await child.state(stopped)).aborted);
    await expect(child.unlock(stopped)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    if (t.is('fenced')) expectRising([blocked.fencingToken, stopped.fencingToken, next.fencingToken]);
    await next.unlock();

    await child.lock(t.target, patiently);
    const waiting = rival.lock();
    await child.kill();
    expect(await settlesWithin(waiting, 1150)).toBe(true);
    await waiting;
  },
);

simulatedContract(
  'twenty killed waiters cost at most 5 s in all',
  async (t) => {
    const [child, rival] = [await t.spawn(), await t.rival()];
    const held = await rival.lock();
    for (let index = 0; index < 20; index++)
      void child.lock({ ...t.target, options: { owner: `job:${index}` } });
    await waitFor(async () => (await rival.inspect()).waiterCount > 0);
    await child.kill();
    await held.unlock();
    const waiting = rival.lock();
    expect(await settlesWithin(waiting, 5000)).toBe(true);
    await waiting;
  },
  { needs: ['native'] },
);

acrossKinds(
  'a real process that is blocked or stopped knows that it lost, and a killed one frees its locks',
  async (trials) => {
    const { child, lockAll } = await sharedChild(trials, () => ({ watchdogMs: 1000 }));
    const rivals = await Promise.all(trials.map((t) => t.rival()));
    const takeOver = () => Promise.all(rivals.map((rival) => rival.lock(patiently)));
    const noTimeLeft = trials.map(() => ({ remainingMs: 0 }));
    const blocked = await lockAll();
    expect(await child.states(blocked, 1050)).toMatchObject(noTimeLeft);

    const stopped = await lockAll();
    child.pause();
    const next = await takeOver();
    child.resume();
    expect(await child.states(stopped)).toMatchObject(noTimeLeft);
    await allAborted(child, stopped);
    for (const [index, t] of trials.entries()) {
      await expect(child.unlock(stopped[index])).rejects.toMatchObject({ code: 'LOCK_LOST' });
      if (t.is('fenced')) expectRising([blocked, stopped, next].map((holds) => holds[index].fencingToken));
      await next[index].unlock();
    }

    await lockAll();
    await Promise.all([takeOver(), child.kill()]);
    expect(child.output).toBe('');
  },
);

acrossKinds(
  'an outage harms no process, which ends by itself once its Redis client is closed',
  async (trials) => {
    const proxies = await Promise.all(trials.map((t) => t.proxies()));
    const { child, lockAll } = await sharedChild(trials, (index) => ({
      via: proxies[index],
      watchdogMs: 1000,
    }));
    const lost = await lockAll();
    for (const proxy of proxies.flat()) proxy.refuse();
    await allAborted(child, lost);
    for (const proxy of proxies.flat()) proxy.heal();

    // It leaves with locks held, after waits that opened subscriptions, and without close().
    const held = await Promise.all(trials.map(async (t) => (await t.rival()).lock()));
    const waiting = lockAll();
    for (const t of trials.filter((trial) => trial.is('woken'))) {
      const channels = t.is('native') ? `${t.prefix}*` : `*${t.name}*`;
      await waitFor(async () => (await t.command('PUBSUB', 'CHANNELS', channels)).flat().length > 0);
    }
    expect(await settlesWithin(waiting, 0)).toBe(false);
    await Promise.all(held.map((hold) => hold.unlock()));
    await waiting;
    expect(await settlesWithin(child.leave(), 15_000)).toBe(true);
    expect([await child.exited, child.output]).toEqual([0, '']);
    await Promise.all(trials.map((t) => t.untilFree()));
  },
);
