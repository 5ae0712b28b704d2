import { Clock } from './clock.js';
import { outsideLocks } from './context.js';
import type { Runtime, RuntimeTimer } from './runtime.js';

/** Timers stop during a suspend, so the scheduler never sleeps longer than this. */
const MAX_SLEEP_MS = 1000;
/** Timers served before the event loop gets a turn. */
const MAX_FIRED = 1024;
const PAUSE_MS = 50;

export interface Timer {
  /** Its place in the scheduler's heap, or -1. */
  position: number;

  /** Called once it is due and no longer set. Must not throw. */
  fire(time: number): void;
}

class Callback implements Timer {
  position = -1;

  constructor(readonly fire: () => void) {}
}

/** Runs all of a client's renewals, expiries, deadlines and polls on one runtime timer, from a binary heap. */
export class Scheduler {
  /** After a pause of this process, replies may be waiting unread: no silence counts before this time. */
  listenUntil = 0;
  private readonly heap: Timer[] = [];
  /** When each entry of the heap is due. */
  private readonly dues: number[] = [];
  readonly clock: Clock;
  private wakeUp: RuntimeTimer | undefined;
  private wakeAt = Infinity;
  private firing = false;
  private keepers = 0;

  constructor(readonly runtime: Runtime) {
    this.clock = new Clock(runtime);
  }

  set(timer: Timer, due: number): void {
    this.place(timer, due, timer.position < 0 ? this.heap.length : timer.position);
    if (due < this.wakeAt && !this.firing) this.sleep(due);
  }

  clear(timer: Timer): void {
    const { position } = timer;
    if (position < 0) return;
    timer.position = -1;
    const last = this.heap.pop() as Timer;
    const due = this.dues.pop() as number;
    if (last !== timer) this.place(last, due, position);
  }

  dueOf({ position }: Timer): number {
    return position < 0 ? Infinity : (this.dues[position] as number);
  }

  after(delayMs: number, fire: () => void): Timer {
    const timer = new Callback(fire);
    this.set(timer, this.clock.now() + delayMs);
    return timer;
  }

  /** Normally the user's connection keeps the process alive. A caller who awaits a missing one needs the timer to. */
  keepAlive(step: 1 | -1): void {
    this.keepers += step;
    this.wakeUp?.keepAlive(this.keepers > 0);
  }

  /** Drops the timer if nothing is set. */
  rest(): void {
    if (this.heap.length > 0) return;
    this.wakeUp?.cancel();
    this.wakeAt = Infinity;
  }

  private sleep(due: number): void {
    const time = this.clock.now();
    const delay = Math.min(Math.max(Math.ceil(due - time), 0), MAX_SLEEP_MS);
    this.wakeAt = time + delay;
    this.wakeUp?.cancel();
    this.wakeUp = outsideLocks(() => this.runtime.setTimer(this.wake, delay));
    if (this.keepers > 0) this.wakeUp.keepAlive(true);
  }

  private readonly wake = (): void => {
    const time = this.clock.now();
    if (time - this.wakeAt > PAUSE_MS) this.listenUntil = time + PAUSE_MS;
    this.firing = true;
    this.wakeAt = Infinity;
    try {
      for (let fired = 0; (this.dues[0] ?? Infinity) <= time && fired < MAX_FIRED; fired++) {
        const next = this.heap[0] as Timer;
        this.clear(next);
        next.fire(time);
      }
    } finally {
      // A process may survive an uncaught exception, and its other leases must then still be renewed.
      this.firing = false;
      if (this.heap.length > 0) this.sleep(this.dues[0] as number);
    }
  };

  private place(timer: Timer, due: number, start: number): void {
    const { heap, dues } = this;
    let position = start;
    for (
      let parent;
      position > 0 && (dues[(parent = (position - 1) >> 1)] as number) > due;
      position = parent
    ) {
      this.put(heap[parent] as Timer, dues[parent] as number, position);
    }
    for (let child; (child = 2 * position + 1) < heap.length; position = child) {
      if (child + 1 < heap.length && (dues[child + 1] as number) < (dues[child] as number)) child++;
      if ((dues[child] as number) >= due) break;
      this.put(heap[child] as Timer, dues[child] as number, position);
    }
    this.put(timer, due, position);
  }

  private put(timer: Timer, due: number, position: number): void {
    timer.position = position;
    this.heap[position] = timer;
    this.dues[position] = due;
  }
}
