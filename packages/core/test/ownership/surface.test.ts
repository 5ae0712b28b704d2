import { contract } from '../contract/kinds.js';
import { scenario } from '../support/index.js';

const words = (text: string) => text.split(' ');
const DISPOSE = String(Symbol.asyncDispose);
const REDLOCK_CLIENT = [
  ...words('getLock getReadWriteLock getMultiLock getSimpleLock asOwner detached adopt'),
  ...words('list inspect forceUnlock on off closing close'),
  DISPOSE,
];
const CLIENT = [
  ...REDLOCK_CLIENT,
  ...words('getFairLock getSemaphore getStripedLock getCountDownLatch getRedissonLock'),
];
const LOCK = [
  ...words('name withLock lock tryLock unlock isHeldByCurrentOwner getHoldCount'),
  ...words('isLocked remainTimeToLive inspect forceUnlock'),
];
const HOLD = [...words('name owner signal remainingMs extend unlock reenter transfer'), DISPOSE];
const HOLD_EXTRAS: Record<string, string[]> = { write: ['downgrade'], multi: ['fencingTokens'] };

/** The language's and Node's own hooks, which only print. */
const HOOKS = ['constructor', 'toJSON', 'Symbol(nodejs.util.inspect.custom)', 'Symbol(Symbol.toStringTag)'];

/** Every key that leads somewhere, on the object or on its prototypes. */
function membersOf(object: object): string[] {
  const keys = new Set<string>();
  for (let level = object; level && level !== Object.prototype; level = Object.getPrototypeOf(level)) {
    for (const key of Reflect.ownKeys(level)) {
      if (Reflect.get(object, key) !== undefined) keys.add(String(key));
    }
  }
  return [...keys].filter((key) => !HOOKS.includes(key)).sort();
}

function expectMembers(object: object, members: string[]): void {
  expect(membersOf(object)).toEqual([...members].sort());
}

contract('a client, a lock and a hold have only their documented members', async (trial) => {
  const locks = await trial.client();
  const lock = trial.lockOf(locks);
  const hold = [
    ...HOLD,
    ...(trial.is('fenced') ? ['fencingToken'] : []),
    ...(HOLD_EXTRAS[trial.kind.id] ?? []),
  ];
  expectMembers(locks, trial.servers.length > 1 ? REDLOCK_CLIENT : CLIENT);
  expectMembers(lock, LOCK);
  await lock.withLock(async (outer) => {
    expectMembers(outer, hold);
    if (trial.is('reentrant')) await lock.withLock((inner) => expectMembers(inner, hold));
  });
  expectMembers(await lock.lock(), hold);
});

scenario('so have a read-write lock, a striped lock and a latch', async (scope) => {
  const locks = await scope.client();
  const readWrite = locks.getReadWriteLock(scope.name);
  expectMembers(readWrite, words('name readLock writeLock'));
  expectMembers(locks.getStripedLock('striped', { stripes: 4 }), words('name stripes for'));
  expectMembers(locks.getCountDownLatch('latch'), words('name trySetCount countDown getCount wait delete'));
});

scenario('hold.release() and lock.acquire() throw a TypeError, and the hold goes on', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const hold = await lock.lock();
  await expect(async () => (hold as any).release()).rejects.toThrow(TypeError);
  await expect(async () => (lock as any).acquire()).rejects.toThrow(TypeError);
  expect(await lock.isLocked()).toBe(true);
  await hold.unlock();
  expect(await lock.isLocked()).toBe(false);
});
