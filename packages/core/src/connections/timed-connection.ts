import { addressOf, type Connection, type DialRequest, type Driver } from './driver.js';
import { plainError } from './plain-error.js';

const CONNECT_TIMEOUT_MS = 3000;

export type ConnectionOptions = Pick<DialRequest, 'node' | 'purpose'> &
  Partial<Pick<DialRequest, 'onMessage'>>;

/** One connection and its deadlines. Once broken it stays broken, so all its replies come from one server. */
export class TimedConnection {
  /** Why it broke. A request that is rejected while this is unset was refused by the server. */
  failure: Error | undefined;
  /** Requests may be made once this resolves. */
  readonly opened: Promise<void>;
  private connection: Connection | undefined;
  private readonly address: string;
  private readonly destroyer = new AbortController();
  private readonly pending = new Set<(error: Error) => void>();
  private readonly breakListeners: (() => void)[] = [];
  private silence: NodeJS.Timeout | undefined;
  private replies = 0;

  constructor(driver: Driver, { node, purpose, onMessage = () => undefined }: ConnectionOptions) {
    this.address = node ? addressOf(node) : driver.address;
    const { signal } = this.destroyer;
    const dial = async (): Promise<void> => {
      this.connection = await driver.dial({ node, purpose, signal, onMessage, onBreak: this.break });
    };
    this.opened = this.track(dial(), CONNECT_TIMEOUT_MS);
    this.opened.catch(() => undefined);
  }

  onBreak(listener: () => void): void {
    this.breakListeners.push(listener);
  }

  /** Breaks the connection if the server says nothing for `silenceMs` while requests are pending. */
  request<T>(send: (connection: Connection) => Promise<T>, silenceMs: number): Promise<T> {
    if (this.failure || !this.connection) return Promise.reject(this.failure ?? new Error('Not connected'));
    return this.track(send(this.connection), silenceMs);
  }

  send(command: string[], silenceMs: number): Promise<unknown> {
    return this.request((socket) => socket.send(command), silenceMs);
  }

  close(): void {
    this.break('The connection was closed');
  }

  readonly break = (cause: unknown): void => {
    if (this.failure) return;
    this.failure = plainError(cause);
    clearTimeout(this.silence);
    for (const reject of this.pending) reject(this.failure);
    this.pending.clear();
    this.destroyer.abort();
    for (const listener of this.breakListeners) listener();
  };

  private track<T>(reply: Promise<T>, silenceMs: number): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.pending.size === 0) this.watchSilence(silenceMs);
      this.pending.add(reject);
      reply.then(
        (value) => {
          this.heard(reject);
          resolve(value);
        },
        (error: unknown) => {
          if (!this.connection?.isOpen()) this.break(error);
          this.heard(reject);
          reject(this.failure ?? plainError(error));
        },
      );
    });
  }

  private heard(request: (error: Error) => void): void {
    this.replies++;
    this.pending.delete(request);
    if (this.pending.size === 0) clearTimeout(this.silence);
    else this.silence?.refresh();
  }

  private watchSilence(silenceMs: number): void {
    this.silence = setTimeout(() => {
      // After a blocked event loop, timers fire before the replies that arrived meanwhile are read.
      const { replies } = this;
      setImmediate(() => {
        if (this.replies === replies) this.break(`${this.address} did not answer within ${silenceMs} ms`);
      });
    }, silenceMs);
  }
}
