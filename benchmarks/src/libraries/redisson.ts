import type { Library } from '../library.js';

/** Runs on the JVM: see redisson/src/main/java. */
export default {
  role: 'redisson',
  topologies: ['standalone'],
  kinds: ['lock', 'fair', 'read-write'],
  settings: () => [{ async: false }, { async: true }],
} satisfies Library;
