import type { Target } from '../kinds.js';
import type { Reply } from '../store/replies.js';
import type { Wakeups } from './wakeups.js';

/** Long enough for a woken Java waiter to reach Redis. */
const HEAD_START_MS = 5;
const MAX_STREAK_MS = 250;

/**
 * Locks of other libraries have no queue, so a busy process would take one back before anybody else could.
 * Returns how long to stand aside after a release.
 */
export function courtesyMs(target: Target, release: Reply, streakMs: number, wakeups: Wakeups): number {
  const { retryMs, channel = '' } = target;
  if (retryMs !== undefined) return streakMs > Math.max(MAX_STREAK_MS, 10 * retryMs) ? 1.5 * retryMs : 0;
  const othersListen = release.type === 'ok' && release.value > (wakeups.hears(channel) ? 1 : 0);
  // In a Cluster, listeners on other nodes go uncounted.
  return othersListen || streakMs > MAX_STREAK_MS ? HEAD_START_MS : 0;
}
