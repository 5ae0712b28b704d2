import { EventQueue } from './event-queue.js';

/** The wall clock at virtual time 0. */
export const EPOCH_MS = Date.UTC(2030, 0, 1);

/** Immediates that are queued at once, so that one turn of the real event loop serves many events. */
const EVENTS_PER_TURN = 64;
const MAX_EVENTS_PER_INSTANT = 100_000;

/** Virtual time. It stands still while code runs, and then jumps to the next event. */
export class World {
  /** Milliseconds since the start. */
  now = 0;
  events = 0;
  private readonly queue = new EventQueue();
  private eventsAtThisInstant = 0;
  private onSettled: (() => void) | undefined;

  at(time: number, run: () => void): void {
    this.queue.push(Math.max(time, this.now), run);
  }

  after(delayMs: number, run: () => void): void {
    this.at(this.now + delayMs, run);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Calls `callback` once the present event's promise callbacks have run, before time moves. One for each event. */
  afterThisEvent(callback: () => void): void {
    this.onSettled = callback;
  }

  /**
   * Runs events until `main` settles. Each runs in a real immediate, after which Node drains all ticks and promise
   * callbacks. The immediates inherit the async context of this call, so no event runs inside a lock.
   */
  run<T>(main: () => Promise<T>): Promise<T> {
    let running = true;
    return new Promise<T>((resolve, reject) => {
      const step = (): void => {
        try {
          if (running) this.step();
        } catch (error) {
          running = false;
          reject(error instanceof Error ? error : new Error(String(error)));
        }
      };
      const turn = (): void => {
        if (!running) return;
        for (let count = 0; count < EVENTS_PER_TURN; count++) setImmediate(step);
        setImmediate(turn);
      };
      this.after(0, () => void main().then(resolve, reject));
      turn();
    }).finally(() => (running = false));
  }

  private step(): void {
    this.onSettled?.();
    this.onSettled = undefined;
    const event = this.queue.pop();
    if (!event) throw new Error('The simulation waits for something, but no event is left');
    this.eventsAtThisInstant = event.at === this.now ? this.eventsAtThisInstant + 1 : 0;
    if (this.eventsAtThisInstant > MAX_EVENTS_PER_INSTANT)
      throw new Error('Events repeat while no time passes');
    this.now = event.at;
    this.events++;
    event.run();
  }
}
