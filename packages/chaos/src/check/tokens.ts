import { DATA_LOSS, describeHold, isExclusive } from './model.js';
import type { Call, Finding, Held, History } from './model.js';

interface Peak {
  hold: Held;
  token: number;
}

/**
 * A token must be above all that were handed out before its call began, whatever the faults. It must also be above
 * that of every earlier holder that it excludes, since Redis must have granted the two in that order.
 */
export function* checkTokens(history: History, name: string, holds: Held[]): Iterable<Finding> {
  const tokenOf = (call: Call): number | undefined => call.tokens[call.claim.names.indexOf(name)];
  /** Each hold that raised the highest token so far. */
  const peaks: Peak[] = [];
  let exclusivePeak: Peak | undefined;

  for (const hold of holds) {
    const token = tokenOf(hold);
    if (token === undefined) continue;
    const at = hold.valid.from;
    const against = (peak: Peak): string =>
      `${name}: ${token} for ${describeHold(hold)} after ${peak.token} for ${describeHold(peak.hold)}`;

    const parent = history.parentOf(hold);
    if (parent && tokenOf(parent) === token) continue;
    if (parent?.valid && parent.valid.to > at) {
      yield {
        kind: 'changed-token',
        detail: `${name}: ${describeHold(hold)} re-entered ${tokenOf(parent)} and got ${token}`,
        excuse: history.forgotten(parent, at) ? DATA_LOSS : undefined,
      };
    }

    const known = lastBefore(peaks, hold.askedAt);
    const excluded = isExclusive(hold) ? peaks.at(-1) : exclusivePeak;
    if (known && token <= known.token) {
      yield { kind: 'falling-token', detail: against(known) };
    } else if (excluded && token <= excluded.token) {
      // A grant from before a loss of data can arrive after one from after it. The two tokens still differ.
      const overtaken = token < excluded.token && history.forgotten(hold, excluded.hold.valid.from);
      yield { kind: 'falling-token', detail: against(excluded), excuse: overtaken ? DATA_LOSS : undefined };
    }

    if (token > (peaks.at(-1)?.token ?? -Infinity)) peaks.push({ hold, token });
    if (isExclusive(hold) && token > (exclusivePeak?.token ?? -Infinity)) exclusivePeak = { hold, token };
  }
}

function lastBefore(peaks: Peak[], at: number): Peak | undefined {
  let [low, high] = [0, peaks.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((peaks[middle] as Peak).hold.valid.from < at) low = middle + 1;
    else high = middle;
  }
  return peaks[low - 1];
}
