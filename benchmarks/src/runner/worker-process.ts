import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Request } from '../worker/main.js';

const EXIT_MS = 10_000;

/** A Node or Java worker. It ends with its stdin, so it cannot outlive the runner. */
export class WorkerProcess {
  readonly #child;
  readonly #replies;
  readonly #closed;
  #stderr = '';

  constructor(command: string, args: string[]) {
    this.#child = spawn(command, args);
    this.#closed = once(this.#child, 'close').catch((error: unknown) => (this.#stderr += String(error)));
    this.#replies = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
    this.#child.stderr.on('data', (chunk) => (this.#stderr = (this.#stderr + String(chunk)).slice(-4000)));
    // A worker that has died is reported by ask().
    this.#child.stdin.on('error', () => undefined);
  }

  async ask<Reply>(request: Request, timeoutMs: number): Promise<Reply> {
    const timer = this.#killAfter(timeoutMs);
    this.#child.stdin.write(`${JSON.stringify(request)}\n`);
    const reply = await this.#replies.next();
    clearTimeout(timer);
    if (!reply.done) return JSON.parse(reply.value) as Reply;
    await this.#closed;
    if (this.#child.killed) throw new Error(`No answer within ${Math.round(timeoutMs / 1000)} s`);
    const headline = /^[\w.$]*(Error|Exception)\b.*/m.exec(this.#stderr)?.[0] ?? 'The worker died';
    throw new Error(headline, { cause: this.#stderr });
  }

  async stop(): Promise<void> {
    const timer = this.#killAfter(EXIT_MS);
    this.#child.stdin.end();
    await this.#closed;
    clearTimeout(timer);
  }

  #killAfter(ms: number): NodeJS.Timeout {
    return setTimeout(() => this.#child.kill('SIGKILL'), ms);
  }
}
