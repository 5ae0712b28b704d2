import { checkExclusion } from './exclusion.js';
import type { Finding, History } from './model.js';
import { checkTokens } from './tokens.js';
import { checkLatches, checkWaits } from './waits.js';

export function* check(history: History): Iterable<Finding> {
  const holdsByName = history.holdsByName();
  for (const [name, holds] of holdsByName) {
    yield* checkExclusion(history, name, holds);
    yield* checkTokens(history, name, holds);
  }
  yield* checkWaits(history, holdsByName);
  yield* checkLatches(history);
  for (const { name, value, writes } of history.all('counter')) {
    if (value !== writes)
      yield { kind: 'lost-update', detail: `${name}: ${writes} increments made ${value}` };
  }
  for (const { key, server, ttlMs } of history.all('leftover')) {
    yield { kind: 'leftover-key', detail: `${key} on ${server}, PTTL ${ttlMs}` };
  }
  for (const { worker, at, message } of history.all('error')) {
    yield { kind: 'error', detail: `${worker} at ${at.toFixed(1)}: ${message}` };
  }
}
