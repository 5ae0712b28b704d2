import type { Confirmation } from '../adapter.js';
import type { TimedConnection } from './timed-connection.js';

/** How much longer than its WAIT a server may stay silent. */
const SILENCE_MARGIN_MS = 1000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface ConfirmedCall {
  readonly command: string[];
  readonly replicas: number;
  readonly timeoutMs: number;
  /** The slot is being imported by this node. */
  readonly asking: boolean;
}

interface Queued extends ConfirmedCall {
  resolve(confirmation: Confirmation): void;
  reject(error: unknown): void;
}

/**
 * Confirmed calls to one server, in rounds: all queued scripts, then one WAIT for them. WAIT blocks its
 * connection, so with one for each script a slow replica would cost the last caller every timeout before it.
 */
export class WaitPipeline {
  private queue: Queued[] = [];
  private connection: TimedConnection | undefined;
  private busy = false;

  constructor(
    private readonly dial: () => TimedConnection,
    private readonly onDoubt: () => void,
  ) {}

  run(call: ConfirmedCall): Promise<Confirmation> {
    return new Promise((resolve, reject) => {
      this.queue.push({ ...call, resolve, reject });
      if (!this.busy) void this.drain();
    });
  }

  close(): void {
    this.connection?.close();
    for (const call of this.queue.splice(0)) call.reject(new Error('The connection was closed'));
  }

  private async drain(): Promise<void> {
    this.busy = true;
    while (this.queue.length > 0) {
      try {
        if (!this.connection || this.connection.failure) this.connection = this.dial();
        const { connection } = this;
        await connection.opened;
        const trusted = await this.round(connection, this.queue.splice(0));
        if (connection.failure) throw connection.failure;
        // Nothing is in flight between rounds, so a new connection cannot overtake the old one.
        if (!trusted) connection.close();
      } catch (error) {
        this.onDoubt();
        for (const call of this.queue.splice(0)) call.reject(error);
      }
    }
    this.busy = false;
  }

  /** Settles every call, and resolves to whether the server still behaves as a primary. */
  private async round(connection: TimedConnection, calls: Queued[]): Promise<boolean> {
    const longestWaitMs = calls.reduce((longest, call) => Math.max(longest, call.timeoutMs), 0);
    const silenceMs = Math.min(longestWaitMs + SILENCE_MARGIN_MS, LONGEST_TIMER_MS);
    let trusted = true;
    const distrust = (): void => {
      trusted = false;
      this.onDoubt();
    };

    const sent = calls.map((call) => {
      if (call.asking) connection.send(['ASKING'], silenceMs).catch(() => undefined);
      return { call, reply: connection.send(call.command, silenceMs) };
    });

    const waits = new Map<string, Promise<number | Error>>();
    const waitFor = ({ replicas, timeoutMs }: ConfirmedCall): Promise<number | Error> | 0 => {
      if (replicas === 0) return 0;
      const command = ['WAIT', String(replicas), String(Math.ceil(timeoutMs))];
      const wait =
        waits.get(command.join()) ??
        connection.send(command, silenceMs).then(Number, (error: unknown) => error as Error);
      waits.set(command.join(), wait);
      return wait;
    };

    await Promise.all(
      sent.map(async ({ call, reply }) => {
        const wait = waitFor(call);
        try {
          const text = (await reply) as string;
          const acknowledged = await wait;
          if (typeof acknowledged === 'number') {
            if (acknowledged < call.replicas) distrust();
          } else if (acknowledged === connection.failure || isUnfit(acknowledged)) {
            // Not a server without WAIT, which is what a returned error would mean.
            throw acknowledged;
          }
          call.resolve({ reply: text, acknowledged });
        } catch (error) {
          if (connection.failure ?? isUnfit(error as Error)) distrust();
          call.reject(error);
        }
      }),
    );
    await Promise.all(waits.values());
    return trusted;
  }
}

/** The server cannot act as a primary at present. */
function isUnfit({ message }: Error): boolean {
  return /\b(READONLY|MASTERDOWN|CLUSTERDOWN|UNBLOCKED|NOREPLICAS|LOADING|BUSY)\b|with (replica|slave) instances/.test(
    message,
  );
}
