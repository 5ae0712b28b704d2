// Ownership as an application meets it: the built packages under plain Node, with no test framework in the stack.
// Takes an adapter's name and a URL. Prints each case's outcome as JSON.
const assert = require('node:assert/strict');
const { randomUUID } = require('node:crypto');
const { EventEmitter, once } = require('node:events');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { Module } = require('@nestjs/common');
const { NestFactory } = require('@nestjs/core');
const { currentHold, Locked, RedlatchModule } = require('@redlatch/nestjs');
const { connect, createClient } = require('../support/open.cjs');

/** A call that should re-enter, but waits, ends in an error. */
const BOUNDED = { waitMs: 3000 };

const tokenOf = (lock) => lock.withLock((hold) => hold.fencingToken, BOUNDED);

/** Runs `nested` under the lock. It must resolve to the token of a re-entry. */
function reenters(lock, nested) {
  return lock.withLock(async (hold) => assert.equal(await nested(), hold.fencingToken));
}

/** Under the lock, `start(call)` makes a call that the holder does not await. It must come second. */
async function waitsItsTurn({ lock, rival }, start) {
  const order = [];
  const events = new EventEmitter();
  const [called, ended] = [once(events, 'called'), once(events, 'ended')];
  const call = async () => {
    const entering = lock.withLock((hold) => (order.push('stranger'), hold.fencingToken), BOUNDED);
    events.emit('called');
    events.emit('ended', await entering.catch((error) => error));
  };
  const first = await lock.withLock(async (hold) => {
    start(call);
    await called;
    // A re-entry needs no round trip, so it would be inside after one.
    assert.equal(await rival.tryLock(), null);
    order.push('holder');
    return hold.fencingToken;
  });
  const [second] = await ended;
  assert.deepEqual(order, ['holder', 'stranger']);
  assert.ok(second > first, `${second} must be above ${first}`);
}

/** In each round five requests overlap. One runs, and stays inside until the others have been turned away. */
async function oneRunsEachRound({ rival }, request) {
  for (let round = 0; round < 3; round++) {
    let open;
    const everyoneTried = new Promise((resolve) => (open = resolve));
    let tried = 0;
    const arrive = () => ++tried === 5 && open();
    const serve = async () => {
      const ran = await request(async () => {
        arrive();
        await everyoneTried;
        assert.equal(await rival.tryLock(), null);
      });
      if (!ran) arrive();
      return ran;
    };
    const ran = await Promise.all(Array.from({ length: 5 }, serve));
    assert.equal(ran.filter(Boolean).length, 1);
    assert.equal(await rival.isLocked(), false);
  }
}

const cases = {
  'a direct call re-enters': ({ lock }) => reenters(lock, () => tokenOf(lock)),

  'a returned call re-enters': async ({ lock }) => {
    let outer;
    const inner = await lock.withLock((hold) => ((outer = hold.fencingToken), tokenOf(lock)));
    assert.equal(inner, outer);
  },

  'a call 30 awaits deep re-enters': ({ lock, fresh }) => {
    const descend = async (depth) => {
      await nextTurn();
      return depth === 0 ? await tokenOf(fresh()) : await descend(depth - 1);
    };
    return reenters(lock, () => descend(30));
  },

  'the branches of Promise.all re-enter in turn': ({ lock }) =>
    lock.withLock(async ({ fencingToken }) => {
      let inside = 0;
      const branch = async (hold) => {
        assert.equal(++inside, 1);
        await nextTurn();
        inside--;
        return hold.fencingToken;
      };
      const tokens = await Promise.all([1, 2, 3].map(() => lock.withLock(branch, BOUNDED)));
      assert.deepEqual(tokens, Array(3).fill(fencingToken));
    }),

  'a call under another lock re-enters': ({ locks, lock }) =>
    reenters(lock, () => locks.getLock(randomUUID()).withLock(() => tokenOf(lock))),

  'asOwner counts up and down': ({ locks, fresh, rival }) =>
    locks.asOwner(async () => {
      const { fencingToken } = await fresh().lock();
      assert.equal((await fresh().lock(BOUNDED)).fencingToken, fencingToken);
      assert.equal(await tokenOf(fresh()), fencingToken);
      assert.equal(await fresh().getHoldCount(), 2);
      await fresh().unlock();
      assert.equal(await rival.isLocked(), true);
      await fresh().unlock();
      assert.equal(await rival.isLocked(), false);
    }),

  'nested @Locked methods re-enter': async ({ adapter, lock }) => {
    class Orders {
      async outer() {
        await nextTurn();
        return [currentHold().fencingToken, ...(await this.middle())];
      }
      middle() {
        return this.inner().then((token) => [currentHold().fencingToken, token]);
      }
      async inner() {
        return currentHold().fencingToken;
      }
    }
    for (const key of ['outer', 'middle', 'inner']) {
      const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, key);
      Locked(lock.name, BOUNDED)(Orders.prototype, key, descriptor);
      Object.defineProperty(Orders.prototype, key, descriptor);
    }
    class App {}
    Module({ imports: [RedlatchModule.forRoot({ redis: adapter })], providers: [Orders] })(App);

    const app = await NestFactory.createApplicationContext(App, { logger: false, abortOnError: false });
    const tokens = await app
      .get(Orders)
      .outer()
      .finally(() => app.close());
    assert.ok(tokens[0] > 0);
    assert.deepEqual(tokens, Array(3).fill(tokens[0]));
  },

  'an un-awaited call waits': (trial) => waitsItsTurn(trial, (call) => void call()),

  'a call from a timer waits': (trial) => waitsItsTurn(trial, (call) => setTimeout(call)),

  'a call from a listener waits': (trial) =>
    waitsItsTurn(trial, (call) => new EventEmitter().on('order', call).emit('order')),

  'tryLock and unlock work on a shared object': (trial) =>
    oneRunsEachRound(trial, async (work) => {
      if (!(await trial.lock.tryLock())) return false;
      try {
        await work();
      } finally {
        await trial.lock.unlock();
      }
      return true;
    }),

  'tryLock and a guarded unlock work on fresh objects': (trial) =>
    oneRunsEachRound(trial, async (work) => {
      try {
        if (!(await trial.fresh().tryLock())) return false;
        await work();
        return true;
      } finally {
        if (await trial.fresh().isHeldByCurrentOwner()) await trial.fresh().unlock();
      }
    }),
};

async function main(driver, url) {
  const { adapter, close } = await connect(driver, url);
  const outcomes = {};
  for (const [title, run] of Object.entries(cases)) {
    const [locks, others] = [createClient([adapter]), createClient([adapter])];
    const name = randomUUID();
    const fresh = () => locks.getLock(name);
    try {
      await run({ adapter, locks, lock: fresh(), fresh, rival: others.getLock(name) });
      outcomes[title] = 'passed';
    } catch (error) {
      outcomes[title] = `${error.name}: ${error.message}`;
    }
    await Promise.all([locks.close(), others.close()]);
  }
  close();
  console.log(JSON.stringify(outcomes));
}

void main(...process.argv.slice(2));
