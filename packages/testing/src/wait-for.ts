import { setTimeout as sleep } from 'node:timers/promises';

export interface WaitForOptions {
  /** Default 20,000. */
  timeoutMs?: number;
  /** The longest pause between two polls. Default 25. */
  intervalMs?: number;
  /** What is awaited, for the timeout's error. Defaults to the condition's source. */
  message?: string;
}

/** Polls until `condition` gives something truthy. A throw counts as "not yet", and is quoted if time runs out. */
export async function waitFor(condition: () => unknown, options: WaitForOptions = {}): Promise<void> {
  const { timeoutMs = 20_000, intervalMs = 25, message = String(condition) } = options;
  let cause: unknown;
  let timer: NodeJS.Timeout | undefined;
  let expired = false;

  const poll = async (): Promise<boolean> => {
    for (let pauseMs = 2; !expired; pauseMs = Math.min(pauseMs * 2, intervalMs)) {
      try {
        if (await condition()) return true;
        cause = undefined;
      } catch (error) {
        cause = error;
      }
      await sleep(pauseMs);
    }
    return false;
  };
  const deadline = new Promise<false>((resolve) => (timer = setTimeout(resolve, timeoutMs, false)));

  const met = await Promise.race([poll(), deadline]);
  expired = true;
  clearTimeout(timer);
  if (met) return;
  const detail = cause ? `\nLast error: ${(cause as Error).message}` : '';
  throw new Error(`Waited ${timeoutMs} ms in vain for: ${message}${detail}`, { cause });
}
