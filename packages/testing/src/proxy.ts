import { once } from 'node:events';
import { createServer } from 'node:net';
import { HOST, reservePort } from './ports.js';
import { Link } from './proxy-link.js';

export interface FaultProxy extends AsyncDisposable {
  readonly host: string;
  readonly port: number;
  readonly url: string;
  /**
   * Lets the next request that matches reach Redis, drops its reply, resets its connection, and then resolves.
   * `match` is looked for in the command's arguments, joined by spaces. Requests under TLS cannot be read.
   */
  dropNextReply(match?: string | RegExp): Promise<void>;
  /** Holds all traffic, on new connections too, like a partition. `heal()` delivers it late; `reset()` discards it. */
  swallow(): void;
  /** Resets every connection and refuses new ones. */
  refuse(): void;
  /** Delays traffic by `ms` in each direction. */
  delay(ms: number): void;
  /** Resets every open connection. */
  reset(): void;
  /** Ends `swallow`, `refuse` and `delay`. */
  heal(): void;
  stop(): Promise<void>;
}

/** Starts a TCP proxy on loopback that injects network faults between clients and `target`. */
export async function startProxy(target: { host: string; port: number }): Promise<FaultProxy> {
  const reservation = await reservePort();
  const { port } = reservation;
  const links = new Set<Link>();
  const drops: { match: string | RegExp; resolve: () => void }[] = [];
  let state: 'open' | 'refusing' | 'stopped' = 'open';

  const faults = {
    swallowing: false,
    delayMs: 0,
    claimDrop(request: unknown[]) {
      if (drops.length === 0) return undefined;
      const text = request.join(' ');
      const index = drops.findIndex(({ match }) =>
        typeof match === 'string' ? text.includes(match) : text.search(match) >= 0,
      );
      return index < 0 ? undefined : drops.splice(index, 1)[0]?.resolve;
    },
  };
  const listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    const link: Link = new Link(client, target, faults, () => links.delete(link));
    links.add(link);
  }).unref();
  // Listening starts a tick after it is asked for, by which time it may have been called off or asked for again.
  let opening = false;
  listener.on('listening', () => {
    opening = false;
    if (state !== 'open') listener.close();
  });
  const listen = (): void => {
    if (!opening) listener.listen({ host: HOST, port, exclusive: true });
    opening = true;
  };
  listen();
  await once(listener, 'listening');

  const reset = (): void => links.forEach((link) => link.reset());
  const close = (next: 'refusing' | 'stopped'): void => {
    if (state !== 'stopped') state = next;
    if (!opening) listener.close();
    reset();
  };
  const stop = (): Promise<void> => {
    close('stopped');
    reservation.release();
    return Promise.resolve();
  };
  const delay = (ms: number): void => {
    if (!(ms >= 0 && ms < 2 ** 31))
      throw new RangeError(`The delay must be 0 or more milliseconds; got ${ms}.`);
    faults.delayMs = ms;
    links.forEach((link) => link.flush());
  };

  return {
    host: HOST,
    port,
    url: `redis://${HOST}:${port}`,
    dropNextReply: (match = '') => new Promise((resolve) => drops.push({ match, resolve })),
    swallow: () => void (faults.swallowing = true),
    refuse: () => close('refusing'),
    delay,
    reset,
    heal() {
      if (state === 'refusing') {
        state = 'open';
        listen();
      }
      faults.swallowing = false;
      delay(0);
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
