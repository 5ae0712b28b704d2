import type * as Redlatch from 'redlatch';
import { Journal, now } from '../history.js';
import { WATCHDOG_MS } from '../plan.js';
import type { WorkerPlan } from '../plan.js';
import { Random } from '../random.js';
import { Store } from '../store.js';
import { connect } from './connect.js';
import { awaitLatch, runLatchJob } from './latches.js';
import { Queue } from './queue.js';
import { Recorder } from './recorder.js';
import { kindsOn } from './targets.js';
import type { AnyLock } from './targets.js';
import { Task } from './task.js';
import type { Context } from './task.js';
import { adoptTicket } from './tickets.js';

/**
 * Callers of each kind in each process. The larger pools keep work going while a fault blocks the small ones.
 * Brisk callers use only a plain `getLock`, in numbers that fill batches and pass locks on within the process.
 */
const POOLS = [
  { label: 'hot', names: 2, tasks: 2 },
  { label: 'warm', names: 24, tasks: 2 },
  { label: 'cool', names: 400, tasks: 4 },
  { label: 'crowded', names: 3, tasks: 24, brisk: { worksOneIn: 3 } },
  { label: 'free', names: 5000, tasks: 64, brisk: { worksOneIn: 100 } },
];
const PROGRESS_MS = 100;
const SAMPLE_MS = 25;
/** Tasks in each process that adopt the locks which any process has transferred. */
const ADOPTERS = 2;

let finishing = false;

/** Ends with a success after the faults have stopped, which shows that the client recovered from them. */
async function repeat(step: () => Promise<boolean>): Promise<void> {
  while (!finishing) await step();
  while (!(await step()));
}

function* lockTasks(plan: WorkerPlan, context: Context): Iterable<Promise<void>> {
  for (const [kind, make] of Object.entries(kindsOn(plan.topology))) {
    for (const { label, names, tasks, brisk } of POOLS) {
      if (brisk && kind !== 'lock') continue;
      const pool = { queue: new Queue(), lockObjects: new Map<string, AnyLock>() };
      for (let index = 0; index < tasks; index++) {
        const random = new Random(`${plan.seed}/${plan.id}/${kind}/${label}/${index}`);
        const pick = (family: string): string => `${family}:${label}:${random.between(1, names)}`;
        const task = new Task(context, pool, random, kind, () => make(context.locks, pick, random));
        yield repeat(() => (brisk ? task.briskStep(brisk.worksOneIn) : task.step()));
      }
    }
  }
}

async function latchTasks(plan: WorkerPlan, context: Context): Promise<void> {
  let latches = 0;
  let waiting = true;
  const waiter = repeat(() => awaitLatch(context, `latch:${plan.id}:${++latches}`));
  void waiter.then(() => (waiting = false));
  while (waiting) await runLatchJob(context);
}

async function main(plan: WorkerPlan): Promise<void> {
  const orphaned = (): never => process.exit(1);
  process.once('message', () => (finishing = true)).once('disconnect', orphaned);

  const library = (await import(plan.library)) as typeof Redlatch;
  const connections = await connect(plan);
  const nodes = connections.map(({ adapter }) => adapter);
  const locks =
    plan.topology === 'redlock'
      ? (library.createRedlockClient({ nodes, watchdogMs: WATCHDOG_MS }) as Redlatch.LockClient)
      : library.createLockClient({ redis: nodes[0] as Redlatch.RedisAdapter, watchdogMs: WATCHDOG_MS });
  const recorder = new Recorder(plan.id, new Journal(plan.directory, plan.id), now);
  setInterval(() => recorder.sampleHolds(), SAMPLE_MS).unref();
  const context = { locks, recorder, store: new Store(plan.store) };
  const progress = setInterval(() => process.send?.(recorder.acquisitions), PROGRESS_MS);

  let working = true;
  const adopters = Array.from({ length: ADOPTERS }, async () => {
    while (working) await adoptTicket(context);
  });
  await Promise.all([...lockTasks(plan, context), plan.topology !== 'redlock' && latchTasks(plan, context)]);
  working = false;
  await Promise.all(adopters);

  // The process must now end by itself: a timer or connection left behind shows as a hung worker.
  clearInterval(progress);
  await locks.close();
  await Promise.all(connections.map((connection) => connection.close()));
  context.store.close();
  process.channel?.unref();
}

void main(JSON.parse(process.argv[2] ?? '') as WorkerPlan);
