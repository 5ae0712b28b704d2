// The program behind `Peer`. It loads the build whose root folder is its argument.
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

let longTimersStopped = false;
const { setTimeout } = globalThis;
// The released build calls the global, and the present one the module's.
globalThis.setTimeout = require('node:timers').setTimeout = (callback, ms, ...args) =>
  setTimeout(callback, longTimersStopped && ms >= 250 ? 3_600_000 : ms, ...args);

// Each build has this file, and it loads the packages that lie beside it.
const { connect, createClient, getters } = require(
  join(process.argv[2], 'packages/core/test/support/open.cjs'),
);

/** One test's lock client. */
class Client {
  holds = [];
  turns = [];
  traffic = { subscriptions: 0, messages: 0, inFlight: 0, answeredAt: 0 };

  async open({ driver, urls, prefix, deaf }) {
    this.connections = await Promise.all(urls.map((url) => connect(driver, url)));
    for (const { adapter } of this.connections) watch(adapter, this.traffic, deaf);
    this.locks = createClient(
      this.connections.map(({ adapter }) => adapter),
      { prefix },
    );
  }

  lockAt({ kind, name, options }) {
    return getters[kind](this.locks, name, options);
  }

  keep(hold) {
    return hold && { id: this.holds.push(hold) - 1, fencingToken: hold.fencingToken };
  }

  async lock(target, options) {
    return this.keep(await this.lockAt(target).lock(options));
  }

  async tryLock(target) {
    return this.keep(await this.lockAt(target).tryLock());
  }

  unlock({ id }) {
    return this.holds[id].unlock();
  }

  unlockByOwner(target) {
    return this.lockAt(target).unlock();
  }

  transfer({ id }, options) {
    return this.holds[id].transfer(options);
  }

  async adopt(ticket) {
    return this.keep(await this.locks.adopt(ticket));
  }

  setCount(name, count) {
    return this.locks.getCountDownLatch(name).trySetCount(count);
  }

  countDown(name) {
    return this.locks.getCountDownLatch(name).countDown();
  }

  awaitLatch(name) {
    return this.locks.getCountDownLatch(name).wait();
  }

  /** Whether it listens on every server and has stopped asking. */
  isAsleep() {
    const { subscriptions, inFlight, answeredAt } = this.traffic;
    return subscriptions >= this.connections.length && inFlight === 0 && performance.now() - answeredAt > 50;
  }

  messages() {
    return this.traffic.messages;
  }

  async work(roles, key) {
    const { raw } = this.connections[0];
    const send = (...words) => (raw.call ? raw.call(...words) : raw.sendCommand(words));
    const turn = async ({ weight, writes }, { fencingToken }) => {
      const load = await send('INCRBY', `${key}:load`, `${weight}`);
      const previous = await send('GETSET', `${key}:last`, `${process.pid}`);
      const read = Number(await send('GET', key));
      if (writes) await send('SET', key, `${read + 1}`);
      await send('DECRBY', `${key}:load`, `${weight}`);
      const tookOver = previous !== null && previous !== `${process.pid}`;
      this.turns.push({ writes, load, read, fencingToken, tookOver });
    };
    const task = async (role) => {
      while (!this.stopped) {
        await this.lockAt(role.target).withLock((hold) => turn(role, hold));
        // Leaves gaps for the other process, which on some kinds can only poll.
        await sleep(Math.random() * 10);
      }
    };
    await Promise.all(roles.map(task));
    return this.turns;
  }

  takeovers() {
    return this.turns.filter(({ tookOver }) => tookOver).length;
  }

  stop() {
    this.stopped = true;
  }

  async close() {
    this.stop();
    await this.locks.close();
  }

  disconnect() {
    for (const connection of this.connections) connection.close();
  }
}

/** Counts what passes through the adapter. A deaf one drops its messages. */
function watch(adapter, traffic, deaf) {
  const [run, openSubscriber] = [adapter.run.bind(adapter), adapter.openSubscriber.bind(adapter)];
  adapter.run = (call) => {
    traffic.inFlight++;
    return run(call).finally(() => {
      traffic.inFlight--;
      traffic.answeredAt = performance.now();
    });
  };
  adapter.openSubscriber = (handlers) => {
    const onMessage = (...args) => {
      traffic.messages++;
      if (!deaf) handlers.onMessage(...args);
    };
    const subscriber = openSubscriber({ ...handlers, onMessage });
    const subscribe = subscriber.subscribe.bind(subscriber);
    subscriber.subscribe = async (...args) => {
      await subscribe(...args);
      traffic.subscriptions++;
      traffic.answeredAt = performance.now();
    };
    return subscriber;
  };
}

const clients = [];

const methods = {
  async open(spec) {
    const client = new Client();
    await client.open(spec);
    return clients.push(client) - 1;
  },
  onClient: (index, method, ...args) => clients[index][method](...args),
  stopLongTimers: (stopped) => void (longTimersStopped = stopped),
  loadedFiles: () => Object.keys(require.cache),
};

process.on('disconnect', () => process.exit(1));
process.on('message', async ({ id, method, args }) => {
  try {
    process.send({ id, value: await methods[method](...args) });
  } catch (error) {
    process.send({ id, error: { name: error.name, code: error.code, message: error.message } });
  }
});
