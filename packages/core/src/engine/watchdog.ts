import { outsideLocks } from '../context.js';
import { now } from './clock.js';

/** Timers stop during a suspend, so the watchdog never sleeps longer than this. */
const MAX_SLEEP_MS = 1000;
/** Alarms served before the event loop gets a turn. */
const MAX_RINGS = 1024;
const PAUSE_MS = 50;

export interface Alarm {
  /** Its place in the watchdog's heap, or -1. */
  position: number;

  /** Called once it is due and no longer set. Must not throw. */
  ring(time: number): void;

  /** The client is closing, and lets no caller go on waiting. */
  interrupt?(): void;
}

class Callback implements Alarm {
  position = -1;

  constructor(readonly ring: () => void) {}
}

/** A client's one timer, for every renewal, expiry, deadline and poll: a binary heap whose entries know their place. */
export class Watchdog {
  /** After a pause of this process, replies may be waiting unread: no silence counts before this time. */
  listenUntil = 0;
  private readonly heap: Alarm[] = [];
  /** When each entry of the heap is due. */
  private readonly dues: number[] = [];
  private timer: NodeJS.Timeout | undefined;
  private wakeAt = Infinity;
  private ringing = false;
  private keepers = 0;

  set(alarm: Alarm, due: number): void {
    this.place(alarm, due, alarm.position < 0 ? this.heap.length : alarm.position);
    if (due < this.wakeAt && !this.ringing) this.sleep(due);
  }

  clear(alarm: Alarm): void {
    const { position } = alarm;
    if (position < 0) return;
    alarm.position = -1;
    const last = this.heap.pop() as Alarm;
    const due = this.dues.pop() as number;
    if (last !== alarm) this.place(last, due, position);
  }

  dueOf({ position }: Alarm): number {
    return position < 0 ? Infinity : (this.dues[position] as number);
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
    for (let rings = 0; (this.dues[0] ?? Infinity) <= time && rings < MAX_RINGS; rings++) {
      const next = this.heap[0] as Alarm;
      this.clear(next);
      next.ring(time);
    }
    this.ringing = false;
    if (this.heap.length > 0) this.sleep(this.dues[0] as number);
  };

  private place(alarm: Alarm, due: number, start: number): void {
    const { heap, dues } = this;
    let position = start;
    for (
      let parent;
      position > 0 && (dues[(parent = (position - 1) >> 1)] as number) > due;
      position = parent
    ) {
      this.put(heap[parent] as Alarm, dues[parent] as number, position);
    }
    for (let child; (child = 2 * position + 1) < heap.length; position = child) {
      if (child + 1 < heap.length && (dues[child + 1] as number) < (dues[child] as number)) child++;
      if ((dues[child] as number) >= due) break;
      this.put(heap[child] as Alarm, dues[child] as number, position);
    }
    this.put(alarm, due, position);
  }

  private put(alarm: Alarm, due: number, position: number): void {
    alarm.position = position;
    this.heap[position] = alarm;
    this.dues[position] = due;
  }
}
