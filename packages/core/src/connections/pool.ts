import type { Driver } from './driver.js';
import { TimedConnection, type ConnectionOptions } from './timed-connection.js';

const CLOSED_CHECK_MS = 200;
const CLIENT_CLOSED = 'The Redis client is closed';

/**
 * Opens connections and ends them with the user's client. It polls, because several kinds of client close without an
 * event; this also puts no listener on them.
 */
export class Pool {
  /** Run once when a closed client turns out to have been connected again. */
  readonly onReopen = new Set<() => void>();
  private readonly connections = new Set<TimedConnection>();
  private closedCheck: NodeJS.Timeout | undefined;

  constructor(readonly driver: Driver) {}

  assertUsable(): void {
    if (this.driver.isClosed()) throw new Error(CLIENT_CLOSED);
    this.driver.assertUsable?.();
    if (this.onReopen.size === 0) return;
    const listeners = [...this.onReopen];
    this.onReopen.clear();
    for (const listener of listeners) listener();
  }

  open(options: ConnectionOptions): TimedConnection {
    this.assertUsable();
    const connection = new TimedConnection(this.driver, options);
    if (this.connections.size === 0)
      this.closedCheck = setInterval(this.endIfClosed, CLOSED_CHECK_MS).unref();
    this.connections.add(connection);
    connection.onBreak(() => {
      this.connections.delete(connection);
      if (this.connections.size === 0) clearInterval(this.closedCheck);
    });
    return connection;
  }

  private readonly endIfClosed = (): void => {
    if (this.driver.isClosed()) for (const connection of this.connections) connection.break(CLIENT_CLOSED);
  };
}
