import { InvalidArgumentError } from 'commander';
import ms from 'ms';

const DURATION_PART = /(\d*\.?\d+) *([a-z]+) */gi;
/** Timers fire at once beyond 2^31 ms. */
const LONGEST_MS = ms('24d');

/** Reads `10s`, `1.5h`, `2 minutes` or `1h30m`. Anything that could mean two things is refused. */
export function parseDuration(input: string): number {
  const text = input.trim();
  if (text === '0') return 0;
  if (/^\d*\.?\d+$/.test(text)) {
    throw new InvalidArgumentError(`Give a unit, such as ${text}s, ${text}ms or ${text}m.`);
  }
  let total = text && !text.replace(DURATION_PART, '') ? 0 : NaN;
  for (const [part, , unit] of text.matchAll(DURATION_PART)) {
    if (unit === 'M') throw new InvalidArgumentError('"M" could be minutes or months. Write m for minutes.');
    total += ms(part.trim() as ms.StringValue);
  }
  if (Number.isNaN(total)) {
    throw new InvalidArgumentError('Give every number a unit, as in 500ms, 10s, 1.5m, 1h30m or "2 days".');
  }
  if (total > LONGEST_MS) throw new InvalidArgumentError('The longest duration is 24 days.');
  return total > 0 ? Math.max(1, Math.round(total)) : 0;
}

export function durationOfAtLeast(least: ms.StringValue): (input: string) => number {
  return (input) => {
    const duration = parseDuration(input);
    if (duration < ms(least)) throw new InvalidArgumentError(`It must be at least ${least}.`);
    return duration;
  };
}

export function parseWait(input: string): number {
  return input === 'forever' ? Infinity : parseDuration(input);
}

export function parseByte(input: string): number {
  if (!/^\d+$/.test(input) || Number(input) > 255) {
    throw new InvalidArgumentError('Give a whole number from 0 to 255.');
  }
  return Number(input);
}
