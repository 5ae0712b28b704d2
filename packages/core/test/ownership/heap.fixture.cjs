// Runs one case against the built packages, under --expose-gc, and prints its figures as JSON.
const { setImmediate: nextTurn, setTimeout: sleep } = require('node:timers/promises');
const { connect, createClient } = require('../support/open.cjs');

const [name, driver, url, prefix] = process.argv.slice(2);
/** However slow the machine, no lease ends. */
const LEASE_MS = 600_000;

async function client() {
  return createClient([(await connect(driver, url)).adapter], { prefix, watchdogMs: LEASE_MS });
}

async function heapBytes() {
  // A WeakRef keeps its target until the turn ends.
  await nextTurn();
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const range = (count) => Array.from({ length: count }, (_, index) => `name ${index}`);

/** The heap that `load` adds at two sizes. It calls `measure` at its peak. */
async function growth(load) {
  const bytesAt = async (size) => {
    const before = await heapBytes();
    let peak;
    await load(size, async () => (peak = await heapBytes()));
    return peak - before;
  };
  await bytesAt(100);
  return { quarter: await bytesAt(2500), full: await bytesAt(10_000) };
}

const cases = {
  async again() {
    const [lock, rival] = [(await client()).getLock('a'), (await client()).getLock('a')];
    const [warmUp, runs] = [5000, 25_000];
    const figures = { runs: 0, repeatedTokens: 0, rivalTurns: 0 };
    let lastToken = 0;
    let before;
    await new Promise((resolve) => {
      const again = () =>
        lock.withLock(async ({ fencingToken }) => {
          if (fencingToken <= lastToken) figures.repeatedTokens++;
          lastToken = fencingToken;
          if (++figures.runs === warmUp) {
            before = await heapBytes();
            void rival.withLock(() => figures.rivalTurns++);
          }
          if (figures.runs < runs) return void again();
          figures.bytesPerRun = ((await heapBytes()) - before) / (runs - warmUp);
          resolve();
        });
      void again();
    });
    return figures;
  },

  async attempts() {
    const locks = await client();
    const names = range(100);
    await Promise.all(names.map((name) => locks.getLock(`busy ${name}`).lock()));
    const figures = { failed: 0, unlocked: 0 };
    const take = async (name) => (await null, await locks.getLock(name).tryLock());
    async function run(name) {
      if (!(await take(`busy ${name}`))) figures.failed++;
      if (await take(name))
        await locks
          .getLock(name)
          .unlock()
          .then(() => figures.unlocked++);
    }
    // It collects at even intervals, because a weak table grows to fit all that was put in since the last collection.
    const samples = [];
    for (let round = 1; round <= 600; round++) {
      await Promise.all(names.map(run));
      if (round % 20 === 0) samples.push(await heapBytes());
    }
    // The heap grows by compiled code at first, and swings as failures are swept. Only its floor shows a leak.
    figures.bytesPerRun = (Math.min(...samples.slice(25)) - Math.min(...samples.slice(5, 10))) / 40_000;
    return figures;
  },

  async poller() {
    const lock = (await client()).getLock('a');
    await (await client()).getLock('a').lock();
    let [failed, before] = [0, 0];
    const after = await new Promise((resolve) => {
      async function poll() {
        if (!(await lock.tryLock())) failed++;
        // Until then the heap grows by compiled code.
        if (failed === 6000) before = await heapBytes();
        if (failed < 10_000) setImmediate(poll);
        else resolve(await heapBytes());
      }
      void poll();
    });
    return { failed, bytesPerRun: (after - before) / 4000 };
  },

  async handOver() {
    const [producer, worker] = [await client(), await client()];
    const names = range(5000);
    const events = { released: 0, lost: 0 };
    for (const event of Object.keys(events)) producer.on(event, () => events[event]++);
    const holds = await Promise.all(
      names.map(
        async (owner) => new WeakRef(await producer.getLock(owner, { owner }).lock({ leaseMs: LEASE_MS })),
      ),
    );
    await Promise.all(names.map((owner) => worker.getLock(owner, { owner }).unlock()));
    while (events.released + events.lost < names.length) await sleep(25);
    await heapBytes();
    return { ...events, kept: holds.filter((hold) => hold.deref()).length };
  },

  async multi() {
    const locks = await client();
    return growth((size, measure) => {
      const names = range(size);
      let inside = 0;
      let open;
      const measured = new Promise((resolve) => (open = resolve));
      const stay = async () => await (++inside === size ? measure().then(open) : measured);
      return locks
        .getMultiLock(names)
        .withLock(() => Promise.all(names.map((name) => locks.getLock(name).withLock(stay))));
    });
  },

  async nestOneName() {
    const lock = (await client()).getLock('a');
    const nest = (depth, measure) => lock.withLock(() => (depth > 1 ? nest(depth - 1, measure) : measure()));
    return growth(nest);
  },

  async nestManyNames() {
    const locks = await client();
    const nest = (depth, measure) =>
      locks.getLock(`name ${depth}`).withLock(() => (depth > 1 ? nest(depth - 1, measure) : measure()));
    return growth(nest);
  },
};

cases[name]().then((figures) => process.stdout.write(JSON.stringify(figures), () => process.exit(0)));
