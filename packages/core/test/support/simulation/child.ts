import type { Hold, LockClient, LockOptions, RedisAdapter } from 'redlatch';
import type { Process } from '../../../../simulator/src/world/process.js';
import type { Target } from '../child.js';
import { createClient, getters } from '../open.cjs';

/** The twin of `Child`, as far as locking, pausing and killing go. */
export class SimulatedChild {
  readonly output = '';
  private locks!: LockClient;
  private readonly holds: Hold[] = [];

  constructor(
    private readonly host: Process,
    private readonly connect: (url: string) => RedisAdapter,
  ) {}

  async open({ urls, options }: { urls: string[]; options: object }): Promise<void> {
    this.locks = createClient(urls.map(this.connect), options);
  }

  lock({ kind, name, options }: Target, lockOptions?: LockOptions) {
    return this.call(async () => {
      const hold = await getters[kind](this.locks, name, options).lock(lockOptions);
      return { id: this.holds.push(hold) - 1, owner: hold.owner, fencingToken: hold.fencingToken };
    });
  }

  unlock({ id }: { id: number }): Promise<void> {
    return this.call(() => this.holds[id].unlock());
  }

  /** After `blockMs`, the hold is read before any timer or reply that fell due meanwhile. */
  state({ id }: { id: number }, blockMs = 0) {
    return this.call(async () => {
      this.pause();
      await this.host.world.sleep(blockMs);
      const { remainingMs, signal } = this.holds[id];
      this.resume();
      return { remainingMs, aborted: signal.aborted };
    });
  }

  pause(): void {
    this.host.pause();
  }

  resume(): void {
    this.host.resume();
  }

  async kill(): Promise<void> {
    this.host.kill();
  }

  /** Runs in an event of its own, so outside the test's async context. Safe to leave unawaited. */
  private call<T>(method: () => Promise<T>): Promise<T> {
    const result = new Promise<T>((resolve, reject) =>
      this.host.after(0, () => void method().then(resolve, reject)),
    );
    result.catch(() => {});
    return result;
  }
}
