import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';

/** Short, so that a test soon outlives it. A renewal is due with 3 s of it left, so a stall of 2 s loses no lock. */
export const WATCHDOG_MS = 4500;
/** A fixed lease that no test outlives. */
export const FOREVER_MS = 600_000;

export type Turn = [value: number, fencingToken: number];
export type RemoteLock = ReturnType<Peer['lock']>;

/**
 * Another process, in Java or Node, that takes locks when told to. A request is one line of tab-separated fields:
 * id, verb, library, lock name, numbers. A reply is the id, then `ok` and JSON, or `error` and its text.
 */
export class Peer {
  private readonly process;
  private readonly ended: Promise<unknown>;
  private readonly pending: ((outcome: string, text: string) => void)[] = [];
  private stderr = '';

  static java(version: string, url: string, mode = 'single'): Peer {
    const target = join(__dirname, '../../java/target', version);
    const classpath = join(target, 'classes') + delimiter + readFileSync(join(target, 'classpath'), 'utf8');
    const quickStart = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];
    return new Peer('java', [...quickStart, '-cp', classpath, 'Driver', url, mode, String(WATCHDOG_MS)]);
  }

  static node(spec: { adapter: string; urls: string[]; cluster?: boolean }): Peer {
    const argument = JSON.stringify({ ...spec, watchdogMs: WATCHDOG_MS });
    return new Peer(process.execPath, [join(__dirname, 'node-peer.cjs'), argument]);
  }

  private constructor(command: string, args: string[]) {
    this.process = spawn(command, args);
    this.ended = once(this.process, 'close');
    this.process.stdin.on('error', () => {});
    this.process.stderr.on('data', (chunk) => (this.stderr += chunk));
    createInterface({ input: this.process.stdout }).on('line', (line) => {
      const [id, outcome, text] = line.split('\t');
      this.pending[Number(id)]?.(outcome, text);
    });
  }

  /** Resolves, once connected, to the version of Redisson or of Node. */
  ready(): Promise<string> {
    return this.ask('ready');
  }

  lock(library: string, name: string) {
    const ask = <T = void>(verb: string, ...numbers: number[]) =>
      this.ask<T>(verb, library, name, ...numbers);
    return {
      /** Resolves to the fencing token, or 0. Without a lease, the library renews the lock if it can. */
      lock: (leaseMs = 0) => ask<number>('lock', leaseMs),
      tryLock: () => ask<boolean>('tryLock'),
      unlock: () => ask('unlock'),
      forceUnlock: () => ask<boolean>('forceUnlock'),
      isLocked: () => ask<boolean>('isLocked'),
      remainTimeToLive: () => ask<number>('remainTimeToLive'),
      /** Java only: whether its `lock` has made its last attempt before a message or a timer. */
      isAsleep: () => ask<boolean>('isAsleep'),
      /** Starts tasks that keep adding one to `<name>:counter` under the lock, by GET and SET. */
      churn: ({ tasks = 1, holdMs = 0, restMs = 0 }) => ask('churn', tasks, holdMs, restMs),
      turns: () => ask<number>('turns'),
      stop: () => ask<Turn[]>('stop'),
    };
  }

  /** Node only: no `setTimeout` fires in the peer until `body` has ended. */
  async withoutTimers<T>(body: () => Promise<T>): Promise<T> {
    await this.ask('stopTimers');
    return body().finally(() => this.ask('startTimers'));
  }

  async kill(): Promise<void> {
    this.process.kill('SIGKILL');
    await this.ended;
  }

  /** Safe to leave unawaited. */
  private ask<T>(verb: string, library = '-', name = '-', ...numbers: number[]): Promise<T> {
    const reply = new Promise<T>((resolve, reject) => {
      const id = this.pending.length;
      this.pending.push((outcome, text) =>
        outcome === 'ok' ? resolve(JSON.parse(text)) : reject(new Error(text)),
      );
      this.process.stdin.write(`${[id, verb, library, name, ...numbers].join('\t')}\n`);
      this.ended.then(() => reject(new Error(`The peer ended: ${this.stderr}`)), reject);
    });
    reply.catch(() => {});
    return reply;
  }
}
