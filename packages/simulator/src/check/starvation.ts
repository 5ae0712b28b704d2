import { append, type Call, type History } from '@redlatch/chaos';
import type { Plan } from '../plan.js';
import type { Violation } from './violation.js';

/** A client that asks again within this time has kept asking. */
const MAX_GAP_MS = 100;

/** After `calmAt`, a client that keeps asking for a name must be granted it within `recoveryMs`, time after time. */
export function* checkStarvation(
  history: History,
  { calmAt, recoveryMs }: Pick<Plan, 'calmAt' | 'recoveryMs'>,
): Iterable<Violation> {
  const callsByAsker = new Map<string, Call[]>();
  for (const call of history.calls.values()) {
    if (call.claim.kind === 'latch') continue;
    for (const name of call.claim.names) append(callsByAsker, `${name}: ${call.worker}`, call);
  }
  for (const [asker, calls] of callsByAsker) {
    const grants = calls.flatMap(({ valid }) => (valid ? [valid.from] : [])).sort((a, b) => a - b);
    for (const span of spansOfAsking(calls)) {
      let from = Math.max(span.from, calmAt);
      for (const to of [...grants.filter((at) => at > from && at < span.to), span.to]) {
        if (to - from > recoveryMs) {
          yield {
            kind: 'starved',
            detail: `${asker} asked in vain from ${from.toFixed(1)} to ${to.toFixed(1)}`,
          };
        }
        from = to;
      }
    }
  }
}

/** Joins waits that overlap or nearly touch. A call that never ended is the chaos checker's concern. */
function spansOfAsking(calls: Call[]): { from: number; to: number }[] {
  const spans: { from: number; to: number }[] = [];
  for (const { askedAt, valid, endedAt } of calls.toSorted((a, b) => a.askedAt - b.askedAt)) {
    const to = valid?.from ?? endedAt ?? askedAt;
    const last = spans.at(-1);
    if (last && askedAt <= last.to + MAX_GAP_MS) last.to = Math.max(last.to, to);
    else spans.push({ from: askedAt, to });
  }
  return spans;
}
