import { createHash } from 'node:crypto';
import type { Confirmation, Confirmer, RedisAdapter, ScriptCall } from '../adapter.js';
import { SCRIPT_SOURCE } from './script.generated.js';

const SCRIPT_SHA = createHash('sha1').update(SCRIPT_SOURCE).digest('hex');

export interface Wait {
  readonly replicas: number;
  readonly timeoutMs: number;
}

export function toError(thrown: unknown): Error {
  return thrown instanceof Error
    ? thrown
    : new Error(String((thrown as Partial<Error> | undefined)?.message ?? thrown));
}

/** Runs the script by its hash, and by its source wherever a server turns out not to know it. */
export class Runner {
  readonly #adapter: RedisAdapter;
  #confirmer: Confirmer | undefined;
  private sentSource = false;
  private closed = false;

  constructor(adapter: RedisAdapter) {
    this.#adapter = adapter;
  }

  /** With `wait` it goes over the confirmer's connection, else over the user's. */
  run(
    keys: string[],
    args: string[],
    wait: Wait | undefined,
    done: (result: Confirmation | Error) => void,
  ): void {
    const send = (source: boolean): void => {
      const call: ScriptCall = source
        ? { command: 'EVAL', script: SCRIPT_SOURCE, keys, args }
        : { command: 'EVALSHA', script: SCRIPT_SHA, keys, args };
      const fail = (thrown: unknown): void => {
        const error = toError(thrown);
        if (!source && error.message.startsWith('NOSCRIPT')) send(true);
        else done(error);
      };
      if (wait === undefined || this.closed) {
        this.#adapter.run(call).then((reply) => done({ reply, acknowledged: 0 }), fail);
      } else {
        (this.#confirmer ??= this.#adapter.openConfirmer())
          .run(call, wait.replicas, wait.timeoutMs)
          .then(done, fail);
      }
    };
    // Starting with the source saves a round trip, during which later batches could overtake this one.
    send(!this.sentSource);
    this.sentSource = true;
  }

  /** Runs the script beside the user's connection, which is stuck. No failure here is final, since that may recover. */
  bypass(
    keys: string[],
    args: string[],
    timeoutMs: number,
    done: (result: Confirmation | Error) => void,
  ): void {
    this.run(keys, args, { replicas: 0, timeoutMs }, (result) => {
      if (!(result instanceof Error)) done(result);
      // Nothing is retried after closing, so a release gets its last chance on the user's connection.
      else if (this.closed) this.run(keys, args, undefined, done);
      else
        done(
          new Error(`no answer from ${this.#adapter.address}, nor on a new connection: ${result.message}`, {
            cause: result,
          }),
        );
    });
  }

  close(): void {
    this.closed = true;
    this.#confirmer?.close();
  }
}
