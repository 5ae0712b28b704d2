import { Semaphore } from 'async-mutex';
import type { Library } from '../library.js';

/** Every task in one process, behind a lock that costs no round trip. */
export default {
  role: 'limit',
  topologies: ['standalone'],
  kinds: ['lock', 'fair', 'read-write', 'semaphore'],
  accepts: ({ type, names }) => type === 'cycles' && names !== 'distinct',
  settings: () => [{}],
  open({ workload: { kind, permits, tasks } }) {
    // A reader takes one of as many permits as there are tasks; a writer takes them all.
    const capacity = kind === 'read-write' ? tasks : permits;
    const writerWeight = kind === 'read-write' ? capacity : 1;
    const semaphores = new Map<string, Semaphore>();
    return {
      run(name, body, shared) {
        const semaphore = semaphores.get(name) ?? new Semaphore(capacity);
        semaphores.set(name, semaphore);
        return semaphore.runExclusive(body, shared ? 1 : writerWeight);
      },
    };
  },
} satisfies Library;
