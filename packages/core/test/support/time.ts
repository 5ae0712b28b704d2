// Time as a test sees it: virtual inside `simulated`, and real elsewhere.
import { setImmediate as realTurn, setTimeout as realSleep } from 'node:timers/promises';
import { waitFor as realWaitFor, type WaitForOptions } from '@redlatch/testing';
import { EPOCH_MS, type World } from '../../../simulator/src/world/world.js';

/** Simulated tests run one at a time, and never beside a concurrent one. */
let world: World | undefined;

export async function onVirtualTime(virtual: World, main: () => Promise<unknown>): Promise<void> {
  world = virtual;
  await virtual.run(main).finally(() => (world = undefined));
}

export function isVirtual(): boolean {
  return world !== undefined;
}

/** In place of `performance.now()`. */
export function now(): number {
  return world ? world.now : performance.now();
}

/** In place of `Date.now()`. */
export function wallNow(): number {
  return world ? Math.floor(EPOCH_MS + world.now) : Date.now();
}

export function sleep<T = void>(ms: number, value?: T): Promise<T> {
  if (!world) return realSleep(ms, value);
  return new Promise((resolve) => world!.after(Math.max(ms, 1), () => resolve(value as T)));
}

/** In place of `setImmediate`. A simulated round trip takes four to eight of these. */
export function nextTurn(): Promise<void> {
  return world ? world.sleep(0.05) : realTurn();
}

/** In place of `AbortSignal.timeout`. */
export function timeoutSignal(ms: number): AbortSignal {
  if (!world) return AbortSignal.timeout(ms);
  const controller = new AbortController();
  world.after(ms, () => controller.abort(new DOMException('The operation timed out', 'TimeoutError')));
  return controller.signal;
}

/**
 * Exact on virtual time. On real time it races timers on the same event loop, so a stall of the whole process delays
 * both alike; and the last 50 ms are counted in steps, which one stall cannot use up at once.
 */
export function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    let timer: NodeJS.Timeout;
    const countDown = (left: number): void => {
      const step = left > 50 ? left - 50 : Math.min(left, 10);
      if (left > 0) timer = setTimeout(countDown, step, left - step);
      else setImmediate(resolve, false);
    };
    const settled = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    if (world) world.after(ms, () => resolve(false));
    else countDown(ms);
    promise.then(settled, settled);
  });
}

/** Polls until `condition` gives something truthy. A throw counts as "not yet", so keep `expect` out of it. */
export async function waitFor(condition: () => unknown, options: WaitForOptions = {}): Promise<void> {
  if (!world) return realWaitFor(condition, { intervalMs: 100, ...options });
  const { timeoutMs = 20_000, message = String(condition) } = options;
  const virtual = world;
  let cause: unknown;
  let expired = false;
  const poll = async (): Promise<void> => {
    for (let pauseMs = 2; !expired; pauseMs = Math.min(pauseMs * 2, 25)) {
      try {
        if (await condition()) return;
        cause = undefined;
      } catch (error) {
        cause = error;
      }
      await virtual.sleep(pauseMs);
    }
  };
  expired = !(await settlesWithin(poll(), timeoutMs));
  if (expired) throw new Error(`Waited ${timeoutMs} virtual ms in vain for: ${message}`, { cause });
}
