import { createHash } from 'node:crypto';
import { startInterpreter, type Interpreter } from './interpreter.js';

type Publish = (channel: string, message: string) => number;

const sha1 = (text: string): string => createHash('sha1').update(text).digest('hex');

/** The one Lua state of a process. It holds every server's keyspace, and the compiled scripts that they share. */
export class LuaVm {
  readonly #shaBySource = new Map<string, string>();
  #interpreter!: Interpreter;
  #keyspaces = 0;
  #running: { onPublish: Publish | undefined; failure?: { error: unknown } } | undefined;

  static async start(): Promise<LuaVm> {
    const vm = new LuaVm();
    vm.#interpreter = await startInterpreter((name, args) => vm.#answer(name, args));
    return vm;
  }

  open(runId: string): number {
    this.#call(['open', String(++this.#keyspaces), runId]);
    return this.#keyspaces;
  }

  close(keyspace: number): void {
    this.#call(['close', String(keyspace)]);
  }

  /** Returns the script's SHA-1. */
  compile(source: string): string {
    let sha = this.#shaBySource.get(source);
    if (sha === undefined) {
      sha = sha1(source);
      this.#call(['compile', sha, source]);
      this.#shaBySource.set(source, sha);
    }
    return sha;
  }

  /** Runs a compiled script on the words that follow it in EVALSHA or, if `sha` is empty, one command. */
  execute(keyspace: number, nowUs: number, sha: string, words: string[], onPublish: Publish): unknown {
    return this.#call(['execute', String(keyspace), String(nowUs), sha, ...words], onPublish);
  }

  #call(words: string[], onPublish?: Publish): unknown {
    if (this.#running) throw new Error('A simulated server was called from inside onPublish.');
    this.#running = { onPublish };
    try {
      const reply = this.#interpreter(words);
      if (this.#running.failure) throw this.#running.failure.error;
      if (reply instanceof Error) throw reply;
      return reply;
    } finally {
      this.#running = undefined;
    }
  }

  #answer(name: string, [first = '', second = '']: string[]): string {
    if (name === 'sha1') return sha1(first);
    const running = this.#running!;
    try {
      return String(running.onPublish?.(first, second));
    } catch (error) {
      // Unwinding through Lua would corrupt it, so the script ends first.
      running.failure ??= { error };
      return '0';
    }
  }
}

let loading: Promise<LuaVm> | undefined;

export function loadLua(): Promise<LuaVm> {
  return (loading ??= LuaVm.start());
}
