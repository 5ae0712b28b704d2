import type { Target } from '../kinds.js';
import type { Reply } from '../store/replies.js';

/** Long enough for a woken Java waiter nearby to reach Redis. */
const HEAD_START_MS = 5;
/** Long enough for one in another region, or on a busy machine. */
const LONG_HEAD_START_MS = 50;
const MAX_STREAK_MS = 500;
/** Each millisecond that a process leaves a lock alone makes up for this many in which it kept it. */
const REST_WEIGHT = 10;
const STREAKS_PER_GENERATION = 1024;

interface Streak {
  readonly lengthMs: number;
  /** When the process was free to take the lock again. */
  readonly until: number;
}

/** The streaks of the keys released last. They outlive a wait queue, which a task that loops alone makes anew each turn. */
class Streaks {
  private recent = new Map<string, Streak>();
  private older = new Map<string, Streak>();

  /** How long the process has kept `key`, given that it has done so without a break from `start` to `time`. */
  lengthOf(key: string, start: number, time: number): number {
    const last = this.recent.get(key) ?? this.older.get(key);
    if (!last) return time - start;
    const restMs = Math.max(start - last.until, 0);
    return Math.max(last.lengthMs - REST_WEIGHT * restMs, 0) + time - Math.max(start, last.until);
  }

  set(key: string, streak: Streak): void {
    if (this.recent.set(key, streak).size < STREAKS_PER_GENERATION) return;
    this.older = this.recent;
    this.recent = new Map();
  }
}

/** Locks of other libraries have no queue, so a busy process would take one back before anybody else could. */
export class BackOff {
  readonly #streaks = new Streaks();

  /** How long to leave the lock alone after a release at `time`, having kept it since `since`.
   * `isListening` says that this client is among those who heard the release. */
  pauseMs(target: Target, release: Reply, since: number, time: number, isListening: boolean): number {
    const { key, retryMs } = target;
    const streaks = this.#streaks;
    const lengthMs = streaks.lengthOf(key, since, time);
    const overdue = lengthMs > Math.max(MAX_STREAK_MS, 10 * (retryMs ?? 0));
    const listeners = release.type === 'ok' ? release.value : 0;

    let pauseMs = 0;
    // Pollers cannot be seen, and in a Cluster the count of listeners may be short.
    if (overdue && retryMs !== undefined) pauseMs = 1.5 * retryMs;
    else if (overdue) pauseMs = listeners > 0 ? LONG_HEAD_START_MS : HEAD_START_MS;
    else if (listeners > (isListening ? 1 : 0)) pauseMs = HEAD_START_MS;

    streaks.set(key, { lengthMs: overdue ? 0 : lengthMs, until: time + pauseMs });
    return pauseMs;
  }
}
