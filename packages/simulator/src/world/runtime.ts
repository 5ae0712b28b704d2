import type { Random } from '@redlatch/chaos';
import type { Runtime } from 'redlatch';
import type { Process } from './process.js';
import { EPOCH_MS } from './world.js';

/** In parts per million. Half of what a lock client allows for. */
const MAX_DRIFT_PPM = 5000;
const MAX_SKEW_MS = 2000;
const TURN_MS = 0.01;

/** A process's clocks, timers and randomness. Unless `exact`, its clocks have a skew and a rate of their own. */
export function createRuntime(host: Process, random: Random, { exact = false } = {}): Runtime {
  const { world } = host;
  const rate = exact ? 1 : 1 + random.between(-MAX_DRIFT_PPM, MAX_DRIFT_PPM) / 1e6;
  const origin = random.between(0, 100_000);
  const wallOrigin = EPOCH_MS + (exact ? 0 : random.between(-MAX_SKEW_MS, MAX_SKEW_MS));
  const fraction = (): number => random.between(0, 2 ** 30 - 1) / 2 ** 30;
  const sixCharacters = (): string =>
    random
      .between(0, 2 ** 30)
      .toString(36)
      .padStart(6, '0');

  return {
    now: () => origin + world.now * rate,
    wallNow: () => Math.floor(wallOrigin + world.now * rate),
    setTimer(callback, delayMs) {
      let cancelled = false;
      // As in Node, a timer takes at least a millisecond, and fires a little late.
      host.after(Math.max(delayMs, 1) / rate + fraction(), () => {
        if (!cancelled) callback();
      });
      return { cancel: () => void (cancelled = true), keepAlive: () => undefined };
    },
    // The real tick queue is drained before the next event, in an order that never varies.
    nextTick: (callback) => process.nextTick(callback),
    nextTurn: (callback) => host.after(TURN_MS, callback),
    random: fraction,
    newClientId: () => sixCharacters() + sixCharacters(),
  };
}
