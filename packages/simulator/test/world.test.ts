import { AsyncLocalStorage } from 'node:async_hooks';
import { Process } from '../src/world/process.js';
import { World } from '../src/world/world.js';

it('runs events by time, then by arrival, and drains ticks and promises between them', async () => {
  const world = new World();
  const seen: string[] = [];
  await world.run(async () => {
    world.at(2, () => seen.push('late'));
    world.at(1, () => void Promise.resolve().then(() => process.nextTick(() => seen.push('tick of first'))));
    world.at(1, () => seen.push('second'));
    await world.sleep(3);
  });
  expect(seen).toEqual(['tick of first', 'second', 'late']);
});

it('runs an event outside the async context that scheduled it', async () => {
  const world = new World();
  const storage = new AsyncLocalStorage<string>();
  const seen = await world.run(
    () =>
      new Promise((resolve) => storage.run('lock', () => world.after(1, () => resolve(storage.getStore())))),
  );
  expect(seen).toBeUndefined();
});

it('keeps back the events of a paused process, and drops those of a killed one', async () => {
  const world = new World();
  const host = new Process(world, 'p1');
  const times: number[] = [];
  await world.run(async () => {
    for (const time of [1, 3, 7]) host.after(time, () => times.push(world.now));
    world.at(2, () => host.pause());
    world.at(5, () => host.resume());
    world.at(6, () => host.kill());
    await world.sleep(10);
  });
  expect(times).toEqual([1, 5]);
});

it('fails when nothing is left that could end the run', async () => {
  await expect(new World().run(() => new Promise(() => undefined))).rejects.toThrow('no event is left');
});
