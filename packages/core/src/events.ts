import { inspect } from 'node:util';
import type { LockEvents } from './api.js';
import { warn } from './errors.js';

export const EVENT_NAMES: readonly (keyof LockEvents)[] = [
  'acquired',
  'contended',
  'released',
  'lost',
  'renewalFailed',
  'timedOut',
  'failed',
];

type Listener<E extends keyof LockEvents> = (event: LockEvents[E]) => unknown;

/** Emit with `events.emit.acquired?.({ ... })`, which builds no payload while nobody listens. */
export class Events {
  readonly emit: { [E in keyof LockEvents]?: (event: LockEvents[E]) => void } = {};
  private readonly listeners = new Map<keyof LockEvents, Listener<never>[]>();

  add<E extends keyof LockEvents>(name: E, listener: Listener<E>): void {
    this.replace(name, [...this.listenersOf(name), listener]);
  }

  remove<E extends keyof LockEvents>(name: E, listener: Listener<E>): void {
    this.replace(
      name,
      this.listenersOf(name).filter((other) => other !== listener),
    );
  }

  private listenersOf<E extends keyof LockEvents>(name: E): Listener<E>[] {
    return (this.listeners.get(name) ?? []) as Listener<E>[];
  }

  private replace<E extends keyof LockEvents>(name: E, listeners: Listener<E>[]): void {
    this.listeners.set(name, listeners);
    const report = (error: unknown): void => {
      warn('REDLATCH_LISTENER_FAILED', `A "${name}" listener failed: ${inspect(error)}`);
    };
    const emit = (event: LockEvents[E]): void => {
      for (const listener of listeners) {
        try {
          const result = listener(event);
          if (result instanceof Promise) result.catch(report);
        } catch (error) {
          report(error);
        }
      }
    };
    Object.assign(this.emit, { [name]: listeners.length > 0 ? emit : undefined });
  }
}
