import type { Runtime } from '../runtime/runtime.js';

const OPERATIONS_PER_TURN = 64;

/**
 * Hands out replies in order, about a batch per turn of the event loop. What their callers send next is then on its way
 * before the next batch is opened, so Redis and Node work side by side instead of in turn.
 */
export class ReplyThrottle {
  private readonly waiting: { operations: number; deliver: () => void }[] = [];
  private delivered = 0;
  private resting = false;

  constructor(private readonly runtime: Runtime) {}

  run(operations: number, deliver: () => void): void {
    if (this.resting) {
      this.waiting.push({ operations, deliver });
      return;
    }
    this.delivered += operations;
    if (this.delivered >= OPERATIONS_PER_TURN) {
      this.resting = true;
      // After the callers' continuations, so that a client which writes in an immediate gets to do so first.
      this.runtime.nextTick(() => this.runtime.nextTurn(this.resume));
    }
    deliver();
  }

  private readonly resume = (): void => {
    this.resting = false;
    this.delivered = 0;
    for (const { operations, deliver } of this.waiting.splice(0)) this.run(operations, deliver);
  };
}
