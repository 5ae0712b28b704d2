// The program behind `Child`. It runs the parent's calls and prints nothing of its own.
const { connect, createClient, getters } = require('./open.cjs');

const holds = [];
const connections = [];
const clients = [];

const lockAt = ({ kind, name, options, client = 0 }) => getters[kind](clients[client], name, options);
const orphaned = () => process.exit(1);

function stateOf(id) {
  const { remainingMs, signal } = holds[id];
  return { remainingMs, aborted: signal.aborted };
}

const methods = {
  async open({ driver, urls, options }) {
    const opened = await Promise.all(urls.map((url) => connect(driver, url)));
    connections.push(...opened);
    const adapters = opened.map(({ adapter }) => adapter);
    return clients.push(createClient(adapters, options)) - 1;
  },

  async lock(target, options) {
    const hold = await lockAt(target).lock(options);
    return { id: holds.push(hold) - 1, owner: hold.owner, fencingToken: hold.fencingToken };
  },

  async waitForSelf(target) {
    const lock = lockAt(target);
    await lock.lock();
    void lock.lock();
    void lock.lock();
  },

  unlock: (id) => holds[id].unlock(),

  states(ids, blockMs) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, blockMs);
    return ids.map(stateOf);
  },

  async increment(target, { key, tasks, rounds }) {
    const { raw } = connections[0];
    const turns = [];
    const turn = async ({ fencingToken }) => {
      const value = Number(await raw.get(key)) + 1;
      await raw.set(key, String(value));
      turns.push({ value, fencingToken });
    };
    const task = async () => {
      for (let round = 0; round < rounds; round++) await lockAt(target).withLock(turn);
    };
    await Promise.all(Array.from({ length: tasks }, task));
    return turns;
  },

  async leave({ closeLocks }) {
    if (closeLocks) await Promise.all(clients.map((locks) => locks.close()));
    for (const connection of connections) connection.close();
    process.off('disconnect', orphaned);
    process.channel.unref();
  },
};

process.on('disconnect', orphaned);
process.on('message', async ({ id, method, args }) => {
  try {
    process.send({ id, value: await methods[method](...args) });
  } catch (error) {
    process.send({ id, error: { name: error.name, code: error.code, message: error.message } });
  }
});
