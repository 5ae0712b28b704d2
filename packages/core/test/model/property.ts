import fc from 'fast-check';

const seed = Number(process.env.REDLATCH_MODEL_SEED ?? 3);
const numRuns = Number(process.env.REDLATCH_MODEL_RUNS ?? 10);

/** Runs seeded lists of steps, each on a name of its own. Shrinking is slow, so it is left to runs with a chosen seed. */
export function checkSteps<T>(step: fc.Arbitrary<T>, run: (steps: T[], name: string) => Promise<void>) {
  let serial = 0;
  const steps = fc.array(step, { maxLength: 60, size: 'max' });
  return fc.assert(
    fc.asyncProperty(steps, (list) => run(list, `run ${serial++}`)),
    { seed, numRuns, endOnFailure: !process.env.REDLATCH_MODEL_SEED, includeErrorInReport: true },
  );
}
