import { bestFirst, type Row, spread } from '../results.js';
import type { Scenario, Target } from '../scenario.js';

export interface Verdict {
  /** The ratio or, for a target with no `of`, the figure. Undefined if either side was not measured. */
  value?: number;
  /** Undefined without a value, or where the target sets no bound. */
  met?: boolean;
  reference?: Row;
}

/** Only a library that went through the repeats can be the one to beat. */
export function findReference(rows: Row[], scenario: Scenario, target: Target, own: Row): Row | undefined {
  const candidates = rows.filter(
    (row) =>
      row.scenario === (target.in ?? scenario.id) &&
      (target.of === 'self' ? row.library === own.library : row.role === target.of) &&
      row.samples.length > 0 &&
      !row.error,
  );
  return bestFirst(candidates, scenario.workload)[0];
}

export function judge(rows: Row[], scenario: Scenario, target: Target, own: Row): Verdict {
  if (own.error) return { met: false };
  const reference = findReference(rows, scenario, target, own);
  const figure = spread(own, target.metric)?.median;
  const divisor = target.of ? reference && spread(reference, target.metric)?.median : 1;
  if (figure === undefined || divisor === undefined || (figure === 0 && divisor === 0)) return { reference };
  const value = figure / divisor;
  const { atLeast, atMost } = target;
  if (atLeast === undefined && atMost === undefined) return { value, reference };
  return { value, reference, met: value >= (atLeast ?? -Infinity) && value <= (atMost ?? Infinity) };
}
