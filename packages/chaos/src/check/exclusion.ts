import { DATA_LOSS, describeHold, isExclusive } from './model.js';
import type { Finding, Held, History } from './model.js';

/** Sweeps the holds of one name, and compares each with those still valid when it is granted. */
export function* checkExclusion(history: History, name: string, holds: Held[]): Iterable<Finding> {
  let present: Held[] = [];
  for (const hold of holds) {
    const at = hold.valid.from;
    present = present.filter((other) => other.valid.to > at);
    const rivals = present.filter((other) => other.id !== hold.claim.parent);
    present.push(hold);
    if (fits(hold, rivals)) continue;

    const remembered = rivals.filter((other) => !history.forgotten(other, at));
    yield {
      kind: hold.claim.permits ? 'exceeded-permits' : 'overlap',
      detail: `${name}: ${describeHold(hold)} beside ${rivals.map(describeHold).join(', ')}`,
      excuse: history.forgotten(hold, at) || fits(hold, remembered) ? DATA_LOSS : undefined,
    };
  }
}

function fits(hold: Held, rivals: Held[]): boolean {
  const { permits } = hold.claim;
  if (!permits) return isExclusive(hold) ? rivals.length === 0 : !rivals.some(isExclusive);
  return rivals.reduce((sum, { claim }) => sum + (claim.permits?.taken ?? 0), permits.taken) <= permits.limit;
}
