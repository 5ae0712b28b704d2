import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';

export interface RuntimeTimer {
  cancel(): void;
  /** Whether the timer keeps the process running. It does not at first. */
  keepAlive(on: boolean): void;
}

/** All that a lock client takes from its surroundings, apart from Redis. A simulator supplies its own. */
export interface Runtime {
  /** Monotonic milliseconds. */
  now(): number;
  /** Whole milliseconds since the epoch. */
  wallNow(): number;
  setTimer(callback: () => void, delayMs: number): RuntimeTimer;
  /** Calls back after the pending promise callbacks, and before any timer or I/O. */
  nextTick(callback: () => void): void;
  /** Calls back after the I/O that is ready. */
  nextTurn(callback: () => void): void;
  /** From 0 up to, but not including, 1. */
  random(): number;
  /** Twelve letters, digits, `-` or `_`, which no other client has. */
  newClientId(): string;
}

// Taken now, because leases run on Redis's time: a test's fake timers would leave them unrenewed.
const { setTimeout, clearTimeout, setImmediate } = timers;

export const NODE_RUNTIME: Runtime = {
  now: () => performance.now(),
  wallNow: () => Date.now(),
  setTimer(callback, delayMs) {
    const timer = setTimeout(callback, delayMs).unref();
    return { cancel: () => clearTimeout(timer), keepAlive: (on) => void (on ? timer.ref() : timer.unref()) };
  },
  nextTick: process.nextTick.bind(process),
  nextTurn: (callback) => void setImmediate(callback),
  random: Math.random,
  newClientId: () => randomBytes(9).toString('base64url'),
};
