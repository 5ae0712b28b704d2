import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { GC_FLAGS } from './gc-flags.js';
import type { LockOptions } from 'redlatch';

/** A lock, named by its key in `getters`. */
export interface Target {
  kind: string;
  name: string | string[];
  options?: object;
  /** Which of the child's lock clients, as `open` numbered them. Default: the first. */
  client?: number;
}

interface Answer {
  id: number;
  value?: unknown;
  error?: { message: string };
}

/** A real process with a lock client of its own. It loads the built packages. */
export class Child {
  private readonly process: ChildProcess;
  private readonly pending: ((answer: Answer) => void)[] = [];
  readonly pid: number;
  /** Resolves to the exit code, or to null after a signal. */
  readonly exited: Promise<number | null>;
  /** All that it has written to stdout and stderr. */
  output = '';

  /** Another `program` has methods of its own, which `call` reaches. */
  constructor(program = join(__dirname, 'child-main.cjs'), args: string[] = []) {
    this.process = fork(program, args, { execArgv: GC_FLAGS, silent: true });
    this.pid = this.process.pid!;
    this.exited = once(this.process, 'close').then(([code]) => code as number | null);
    for (const stream of [this.process.stdout!, this.process.stderr!]) {
      stream.on('data', (chunk: Buffer) => (this.output += chunk.toString()));
    }
    this.process.on('message', (answer: Answer) => this.pending[answer.id](answer));
  }

  /** Adds a lock client, and resolves to its number. */
  open(spec: { driver: string; urls: string[]; options: object }): Promise<number> {
    return this.call('open', spec);
  }

  /** Resolves once granted. Leave it unawaited to make a waiter. */
  lock(target: Target, options?: LockOptions & { permits?: number }) {
    return this.call<{ id: number; owner: string; fencingToken: number }>('lock', target, options ?? {});
  }

  /** Locks one object, then leaves two more calls waiting on it. */
  waitForSelf(target: Target): Promise<void> {
    return this.call('waitForSelf', target);
  }

  unlock(hold: { id: number }): Promise<void> {
    return this.call('unlock', hold.id);
  }

  /** Reads holds straight after blocking the child's event loop for `blockMs`. */
  states(holds: { id: number }[], blockMs = 0) {
    const ids = holds.map(({ id }) => id);
    return this.call<{ remainingMs: number; aborted: boolean }[]>('states', ids, blockMs);
  }

  async state(hold: { id: number }, blockMs = 0) {
    return (await this.states([hold], blockMs))[0];
  }

  /** Adds one to `key` by GET and SET under the lock, `tasks` × `rounds` times. Resolves to each turn. */
  increment(target: Target, work: { key: string; tasks: number; rounds: number }) {
    return this.call<{ value: number; fencingToken: number }[]>('increment', target, work);
  }

  /** Closes the child's Redis clients, and resolves to its exit code once it has ended by itself. */
  leave({ closeLocks = false } = {}): Promise<number | null> {
    void this.call('leave', { closeLocks });
    return this.exited;
  }

  pause(): void {
    this.process.kill('SIGSTOP');
  }

  resume(): void {
    this.process.kill('SIGCONT');
  }

  async kill(): Promise<void> {
    this.process.kill('SIGKILL');
    await this.exited;
  }

  /** Rejects with the child's `name`, `code` and `message`, or if it ends first. Safe to leave unawaited. */
  call<T>(method: string, ...args: unknown[]): Promise<T> {
    const result = new Promise<T>((resolve, reject) => {
      const id = this.pending.length;
      this.pending.push(({ value, error }) =>
        error ? reject(Object.assign(new Error(error.message), error)) : resolve(value as T),
      );
      this.process.send({ id, method, args }, (error) => error && reject(error));
      void this.exited.then((code) => reject(new Error(`The child ended (${code}): ${this.output}`)));
    });
    result.catch(() => {});
    return result;
  }
}
