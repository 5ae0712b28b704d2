import type { ScriptCall } from 'redlatch';
import type { LuaVm } from './vm.js';

export interface ServerOptions {
  /** Milliseconds since the epoch, with a fraction. It is read once for each call. */
  now: () => number;
  /** What INFO gives as the run id and the replication id. */
  runId: string;
  /** Returns the number of receivers. It runs in the middle of a script, so it must not call a server. */
  onPublish: (channel: string, message: string) => number;
}

/** A lone Redis server in this process. It runs real scripts, and knows only the commands that locks need. */
export class Server {
  readonly #vm: LuaVm;
  readonly #options: ServerOptions;
  readonly #keyspace: number;
  readonly #scripts = new Set<string>();
  #closed = false;

  constructor(vm: LuaVm, options: ServerOptions) {
    this.#vm = vm;
    this.#options = options;
    this.#keyspace = vm.open(options.runId);
  }

  run({ command, script, keys, args }: ScriptCall): string {
    const reply = this.#evaluate(command, script, [String(keys.length), ...keys, ...args]);
    if (typeof reply !== 'string')
      throw new TypeError(`The script replied ${JSON.stringify(reply)}, which is not a string.`);
    return reply;
  }

  /** Replies as in RESP2: strings, numbers, null and arrays. An error reply is thrown. */
  command(...words: string[]): unknown {
    const [name, first = ''] = words;
    const command = name?.toUpperCase();
    if ((command === 'EVAL' || command === 'EVALSHA') && words.length >= 3)
      return this.#evaluate(command, first, words.slice(2));
    if (command === 'SCRIPT' && first.toUpperCase() === 'FLUSH') {
      this.#assertOpen();
      this.#scripts.clear();
      return 'OK';
    }
    return this.#send('', words);
  }

  /** Frees the keyspace. */
  close(): void {
    if (!this.#closed) this.#vm.close(this.#keyspace);
    this.#closed = true;
  }

  #evaluate(command: ScriptCall['command'], script: string, words: string[]): unknown {
    this.#assertOpen();
    const sha = command === 'EVAL' ? this.#vm.compile(script) : script.toLowerCase();
    if (command === 'EVAL') this.#scripts.add(sha);
    else if (!this.#scripts.has(sha)) throw new Error('NOSCRIPT No matching script. Please use EVAL.');
    return this.#send(sha, words);
  }

  #send(sha: string, words: string[]): unknown {
    this.#assertOpen();
    const { now, onPublish } = this.#options;
    return this.#vm.execute(this.#keyspace, Math.round(now() * 1000), sha, words, onPublish);
  }

  #assertOpen(): void {
    if (this.#closed) throw new Error('The simulated server is closed.');
  }
}
