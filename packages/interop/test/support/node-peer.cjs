// The Node peer. peer.ts describes its requests and replies.
const { createInterface } = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');

/** While it is a list, timers that fire are put in it instead of being run. */
let postponed;
const { setTimeout: realSetTimeout } = globalThis;
// Redlatch takes it when it loads, so this comes first.
require('node:timers').setTimeout = (callback, ms, ...args) =>
  realSetTimeout(() => (postponed ? postponed.push(() => callback(...args)) : callback(...args)), ms);

const { connect } = require('./connect.cjs');
const librariesOn = require('./libraries.cjs');

function verbsOn(connection, watchdogMs) {
  const { locks, clients } = connection;
  const libraries = librariesOn(connection, watchdogMs);
  const holds = new Map();
  const churns = new Map();

  async function churn(mutex, counter, state, holdMs, restMs) {
    while (!state.stopped) {
      const hold = await mutex.lock(0);
      const value = Number(await clients[0].get(counter)) + 1;
      if (holdMs) await sleep(holdMs);
      await clients[0].set(counter, String(value));
      state.turns.push([value, hold.fencingToken ?? 0]);
      await hold.unlock();
      if (restMs) await sleep(restMs);
    }
  }

  return {
    ready: () => process.version,
    async lock(library, name, leaseMs) {
      holds.set(name, await libraries[library](name).lock(leaseMs));
      return holds.get(name).fencingToken ?? 0;
    },
    async tryLock(library, name) {
      const hold = await libraries[library](name).tryLock();
      if (hold) holds.set(name, hold);
      return hold !== null;
    },
    unlock: async (_library, name) => void (await holds.get(name).unlock()),
    forceUnlock: (_library, name) => locks.getRedissonLock(name).forceUnlock(),
    isLocked: (_library, name) => locks.getRedissonLock(name).isLocked(),
    remainTimeToLive: (_library, name) => locks.getRedissonLock(name).remainTimeToLive(),
    stopTimers: () => void (postponed ??= []),
    startTimers() {
      const due = postponed ?? [];
      postponed = undefined;
      for (const callback of due) callback();
    },
    churn(library, name, tasks, holdMs, restMs) {
      const state = { turns: [], stopped: false };
      const task = () => churn(libraries[library](name), `${name}:counter`, state, holdMs, restMs);
      churns.set(name, Object.assign(state, { ended: Promise.all(Array.from({ length: tasks }, task)) }));
    },
    turns: (_library, name) => churns.get(name).turns.length,
    async stop(_library, name) {
      const state = churns.get(name);
      state.stopped = true;
      await state.ended;
      return state.turns;
    },
  };
}

const spec = JSON.parse(process.argv[2]);
const verbs = connect(spec).then((connection) => verbsOn(connection, spec.watchdogMs));

createInterface({ input: process.stdin })
  .on('close', () => process.exit(1))
  .on('line', async (line) => {
    const [id, verb, library, name, ...numbers] = line.split('\t');
    try {
      const value = await (await verbs)[verb](library, name, ...numbers.map(Number));
      console.log(`${id}\tok\t${JSON.stringify(value ?? null)}`);
    } catch (error) {
      console.log(`${id}\terror\t${String(error).replace(/\s/g, ' ')}`);
    }
  });
