import { inspect } from 'node:util';
import { check, type Entry, History } from '@redlatch/chaos';
import type { RedisAdapter } from 'redlatch';
import { findOrphans } from './check/orphans.js';
import { checkStarvation } from './check/starvation.js';
import type { Violation } from './check/violation.js';
import { Deployment } from './deployment.js';
import type { Fault } from './faults.js';
import { type Plan, planFor } from './plan.js';
import type { LuaVm } from './server/index.js';
import { startBusy } from './workload/busy.js';
import { startMixed } from './workload/mixed.js';
import { Workload } from './workload/workload.js';

export interface Options {
  /** Stands between each lock client and its adapter. Tests plant faults with it. */
  readonly wrapAdapter?: (adapter: RedisAdapter) => RedisAdapter;
}

export interface Result {
  readonly plan: Plan;
  readonly entries: readonly Entry[];
  readonly history: History;
  readonly violations: readonly Violation[];
  readonly faults: Partial<Record<Fault, number>>;
  readonly virtualMs: number;
  readonly events: number;
  readonly scripts: number;
}

const POLL_MS = 50;
/** How long past the bound on recovery a client may take to finish, before it counts as hung. */
const FINISH_MS = 60_000;

/** Runs one seed and judges its history. */
export async function simulate(vm: LuaVm, seed: number, options: Options = {}): Promise<Result> {
  const plan = planFor(seed);
  const deployment = new Deployment(vm, plan, options.wrapAdapter);
  const { world, entries, network, nodes } = deployment;
  const found = await world
    .run(() => direct(deployment))
    .catch((error: unknown): Violation[] => [{ kind: 'error', detail: inspect(error) }])
    .finally(() => deployment.close());

  const history = new History();
  for (const entry of entries) history.add(entry);
  return {
    plan,
    entries,
    history,
    // No server loses its data here, so no finding has an excuse.
    violations: [...check(history), ...checkStarvation(history, plan), ...found],
    faults: network.struck,
    virtualMs: world.now,
    events: world.events,
    scripts: nodes.reduce((sum, node) => sum + node.scriptsRun, 0),
  };
}

/** Starts the callers, ends the faults, lets the callers finish, and looks at what is left. */
async function direct(deployment: Deployment): Promise<Violation[]> {
  const { world, plan, network } = deployment;
  const workload = new Workload(deployment);
  if (plan.scenario === 'busy') startBusy(workload);
  else startMixed(workload);

  await world.sleep(plan.calmAt);
  network.heal();
  const deadline = world.now + plan.recoveryMs + FINISH_MS;
  while (workload.unfinished.length > 0 && world.now < deadline) await world.sleep(POLL_MS);

  const hung = workload.unfinished;
  for (const { host } of hung)
    deployment.record({ type: 'exit', worker: host.name, at: world.now, hung: true });
  return hung.length > 0 ? [] : findOrphans(workload);
}
