import type { Driver } from './driver.js';
import { Line, type LineOptions } from './line.js';

const CLOSED_CHECK_MS = 200;
const CLIENT_CLOSED = 'The Redis client is closed';

/**
 * Opens lines and ends them with the user's client. It polls, because several kinds of client close without an
 * event; this also puts no listener on them.
 */
export class Dialer {
  /** Run once when a closed client turns out to have been connected again. */
  readonly onReopen = new Set<() => void>();
  private readonly lines = new Set<Line>();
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

  open(options: LineOptions): Line {
    this.assertUsable();
    const line = new Line(this.driver, options);
    if (this.lines.size === 0) this.closedCheck = setInterval(this.endIfClosed, CLOSED_CHECK_MS).unref();
    this.lines.add(line);
    line.onBreak(() => {
      this.lines.delete(line);
      if (this.lines.size === 0) clearInterval(this.closedCheck);
    });
    return line;
  }

  private readonly endIfClosed = (): void => {
    if (this.driver.isClosed()) for (const line of this.lines) line.break(CLIENT_CLOSED);
  };
}
