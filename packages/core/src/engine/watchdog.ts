import { outsideLocks } from '../context.js';
import { now } from './clock.js';

/** Timers stop during a suspend, so the watchdog never sleeps longer than this. */
const MAX_SLEEP_MS = 1000;
/** Alarms served before the event loop gets a turn. */
const MAX_RINGS = 1024;
const PAUSE_MS = 50;

export abstract class Alarm {
  due = Infinity;
  /** Its place in the watchdog's heap, or -1. */
  position = -1;

  /** Called once it is due and no longer set. Must not throw. */
  abstract ring(time: number): void;

  /** The client is closing, and lets no caller go on waiting. */
  interrupt?(): void;
}

class Callback extends Alarm {
  constructor(readonly ring: () => void) {
    super();
  }
}

/** A client's one timer, for every renewal, expiry, deadline and poll: a binary heap whose entries know their place. */
export class Watchdog {
  /** After a pause of this process, replies may be waiting unread: no silence counts before this time. */
  listenUntil = 0;
  private readonly heap: Alarm[] = [];
  private timer: NodeJS.Timeout | undefined;
  private wakeAt = Infinity;
  private ringing = false;
  private keepers = 0;

  set(alarm: Alarm, due: number): void {
    alarm.due = due;
    this.place(alarm, alarm.position < 0 ? this.heap.length : alarm.position);
    if (due < this.wakeAt && !this.ringing) this.sleep(due);
  }

  clear(alarm: Alarm): void {
    const { position } = alarm;
    if (position < 0) return;
    alarm.position = -1;
    alarm.due = Infinity;
    const last = this.heap.pop() as Alarm;
    if (last !== alarm) this.place(last, position);
  }

  after(delayMs: number, ring: () => void): Alarm {
    const alarm = new Callback(ring);
    this.set(alarm, now() + delayMs);
    return alarm;
  }

  alarms(): Alarm[] {
    return [...this.heap];
  }

  /** Normally the user's connection keeps the process alive. A caller who awaits a missing one needs the timer to. */
  keepAlive(step: 1 | -1): void {
    this.keepers += step;
    if (this.keepers > 0) this.timer?.ref();
    else this.timer?.unref();
  }

  /** Drops the timer if nothing is set. */
  rest(): void {
    if (this.heap.length > 0) return;
    clearTimeout(this.timer);
    this.wakeAt = Infinity;
  }

  private sleep(due: number): void {
    const time = now();
    const delay = Math.min(Math.max(Math.ceil(due - time), 0), MAX_SLEEP_MS);
    this.wakeAt = time + delay;
    clearTimeout(this.timer);
    this.timer = outsideLocks(() => setTimeout(this.wake, delay));
    if (this.keepers === 0) this.timer.unref();
  }

  private readonly wake = (): void => {
    const time = now();
    if (time - this.wakeAt > PAUSE_MS) this.listenUntil = time + PAUSE_MS;
    this.ringing = true;
    this.wakeAt = Infinity;
    let next = this.heap[0];
    for (let rings = 0; next && next.due <= time && rings < MAX_RINGS; rings++, next = this.heap[0]) {
      this.clear(next);
      next.ring(time);
    }
    this.ringing = false;
    if (next) this.sleep(next.due);
  };

  private place(alarm: Alarm, start: number): void {
    const { heap } = this;
    let position = start;
    while (position > 0) {
      const parent = heap[(position - 1) >> 1] as Alarm;
      if (parent.due <= alarm.due) break;
      position = this.move(parent, position);
    }
    for (let left = 2 * position + 1; left < heap.length; left = 2 * position + 1) {
      const first = heap[left] as Alarm;
      const second = left + 1 < heap.length ? (heap[left + 1] as Alarm) : first;
      const child = second.due < first.due ? second : first;
      if (child.due >= alarm.due) break;
      position = this.move(child, position);
    }
    this.move(alarm, position);
  }

  /** Returns the place that it left. */
  private move(alarm: Alarm, to: number): number {
    const from = alarm.position;
    alarm.position = to;
    this.heap[to] = alarm;
    return from;
  }
}
