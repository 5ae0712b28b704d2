import type { World } from './world.js';

/** A simulated process. All its timers and input pass through `run`, so it can be paused and killed. */
export class Process {
  alive = true;
  /** Called whenever the process has handled an event and has nothing more to do at once. */
  onIdle = (): void => undefined;
  /** What fell due during the present pause. Undefined unless paused. */
  private backlog: (() => void)[] | undefined;

  constructor(
    readonly world: World,
    readonly name: string,
  ) {}

  get paused(): boolean {
    return this.backlog !== undefined;
  }

  /** To be called from an event of the world. */
  run(callback: () => void): void {
    if (!this.alive) return;
    if (this.backlog) return void this.backlog.push(callback);
    this.world.afterThisEvent(this.onIdle);
    callback();
  }

  after(delayMs: number, callback: () => void): void {
    this.world.after(delayMs, () => this.run(callback));
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  pause(): void {
    this.backlog ??= [];
  }

  resume(): void {
    for (const callback of this.backlog ?? []) this.after(0, callback);
    this.backlog = undefined;
  }

  kill(): void {
    this.alive = false;
  }
}
