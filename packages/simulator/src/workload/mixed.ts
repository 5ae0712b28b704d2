import { scheduleOutages } from '../outages.js';
import { Caller } from './caller.js';
import { awaitLatches } from './latches.js';
import type { Workload } from './workload.js';

/** A few processes whose callers take the plan's kinds of lock. A killed process is replaced. */
export function startMixed(workload: Workload): void {
  const { deployment } = workload;
  const { plan } = deployment;
  const lockKinds = plan.kinds.filter((kind) => kind !== 'latch');

  const startProcess = (): void => {
    const client = deployment.startClient();
    const random = deployment.randomFor(`${client.host.name}/callers`);
    for (let count = 0; count < plan.callersPerProcess && lockKinds.length > 0; count++) {
      const caller = new Caller(workload, client, random.fork());
      workload.spawn(client, () => caller.run(lockKinds));
    }
    if (plan.kinds.includes('latch')) workload.spawn(client, () => awaitLatches(workload, client, random));
  };

  for (let count = 0; count < plan.processes; count++) startProcess();
  scheduleOutages(deployment, startProcess);
}
