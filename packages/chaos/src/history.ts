import { createReadStream, openSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';

/** Milliseconds on the monotonic clock that all processes of the machine share. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}

/** What a call asks for. With neither `shared` nor `permits`, it asks to be alone. */
export interface Claim {
  kind: string;
  names: string[];
  shared?: boolean;
  permits?: { taken: number; limit: number };
  /** The call whose hold this one re-enters, downgrades or takes over by a ticket. */
  parent?: string;
}

export type Outcome = 'released' | 'lost' | 'busy' | 'cancelled' | 'unavailable' | 'opened' | 'error';

export interface Span {
  from: number;
  to: number;
}

export interface FaultEntry extends Span {
  type: 'fault';
  lane: string;
  name: string;
  target: string;
}

export type Entry =
  /** `limitMs` is when the caller's deadline or cancellation falls due. */
  | { type: 'call'; id: string; at: number; worker: string; claim: Claim; limitMs?: number }
  /** `until` is `at` plus `remainingMs`. There is one token for each name, or none at all. */
  | { type: 'grant'; id: string; at: number; until: number; tokens: number[] }
  | { type: 'valid'; id: string; at: number; until: number }
  /** Written before the unlock is sent, and within the abort of a lost hold. */
  | { type: 'end'; id: string; at: number; outcome: Outcome }
  /** Both written before the request is sent. */
  | { type: 'latch'; name: string; at: number; count: number; ttlMs: number }
  | { type: 'countDown'; name: string; at: number }
  | { type: 'error'; worker: string; at: number; message: string }
  /** `hung`: it neither finished nor died when told to finish. */
  | { type: 'exit'; worker: string; at: number; hung: boolean }
  | ({ type: 'stopped'; worker: string } & Span)
  /** The only server lost its data at some moment in this span. */
  | ({ type: 'dataLoss' } & Span)
  | FaultEntry
  | { type: 'counter'; name: string; value: number; writes: number; refused: number }
  | { type: 'leftover'; key: string; server: string; ttlMs: number };

/** One process's part of the history. SIGKILL cannot take back what has been flushed. */
export class Journal {
  private readonly file: number;
  private unwritten = '';
  private nextFlush: Promise<void> | undefined;

  constructor(directory: string, writer: string) {
    this.file = openSync(join(directory, `${writer}.jsonl`), 'ax');
  }

  /** Shares one write with the other entries of this turn of the event loop. */
  add(entry: Entry): void {
    this.unwritten += `${JSON.stringify(entry)}\n`;
    this.nextFlush ??= setImmediate().then(() => {
      this.nextFlush = undefined;
      this.flush();
    });
  }

  /** To be awaited before acting on an entry. */
  async written(): Promise<void> {
    await this.nextFlush;
  }

  flush(): void {
    writeFileSync(this.file, this.unwritten);
    this.unwritten = '';
  }
}

/** Yields entries in batches. A last line cut short by SIGKILL was never acted on, and is dropped. */
export async function* readJournals(directory: string): AsyncIterable<Entry[]> {
  for (const name of readdirSync(directory)) {
    let unfinished = '';
    for await (const chunk of createReadStream(join(directory, name), 'utf8')) {
      const lines = (unfinished + (chunk as string)).split('\n');
      unfinished = lines.pop() ?? '';
      yield lines.map((line) => JSON.parse(line) as Entry);
    }
  }
}
