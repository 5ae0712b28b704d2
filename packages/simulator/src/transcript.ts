import type { Entry } from '@redlatch/chaos';
import type { Result } from './simulate.js';

/** One seed's plan, history and violations, for a person to read. Times are virtual milliseconds. */
export function formatTranscript({ plan, entries, violations }: Result): string {
  return [
    ...Object.entries(plan).map(([key, value]) => key.padEnd(19) + String(value)),
    '',
    ...entries
      .toSorted((a, b) => timeOf(a) - timeOf(b))
      .flatMap((entry) => {
        const text = describe(entry);
        return text === undefined ? [] : [`${timeOf(entry).toFixed(3).padStart(12)}  ${text}`];
      }),
    '',
    ...violations.map(({ kind, detail }) => `${kind}: ${detail}`),
    `${violations.length} violations`,
  ].join('\n');
}

function timeOf(entry: Entry): number {
  return 'at' in entry ? entry.at : 'from' in entry ? entry.from : 0;
}

function describe(entry: Entry): string | undefined {
  switch (entry.type) {
    case 'call': {
      const { kind, names, permits, parent } = entry.claim;
      const parts = [
        `${entry.id} asks for ${kind} ${names.join(' ')}`,
        permits && `${permits.taken} of ${permits.limit} permits`,
        parent && `from ${parent}`,
        entry.limitMs && `waits ${entry.limitMs} ms`,
      ];
      return parts.filter(Boolean).join(', ');
    }
    case 'grant':
      return `${entry.id} holds until ${entry.until.toFixed(1)}, token ${entry.tokens.join(' ') || 'none'}`;
    case 'valid':
      return `${entry.id} holds until ${entry.until.toFixed(1)}`;
    case 'end':
      return `${entry.id} ends: ${entry.outcome}`;
    case 'latch':
      return `${entry.name} is set to ${entry.count}`;
    case 'countDown':
      return `${entry.name} is counted down`;
    case 'error':
      return `${entry.worker} fails: ${entry.message}`;
    case 'exit':
      return entry.hung ? `${entry.worker} hangs` : undefined;
    case 'fault':
      return `FAULT ${entry.name} of ${entry.target}${entry.to > entry.from ? ` until ${entry.to}` : ''}`;
    default:
      return undefined;
  }
}
