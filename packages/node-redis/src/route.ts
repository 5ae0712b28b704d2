import type { Driver } from 'redlatch';

/** How one kind of node-redis client reaches Redis. */
export interface Route extends Pick<Driver, 'topology' | 'cluster' | 'dial'> {
  address(): string;
  /** Sends a script whose keys carry the prefix already: `sendCommand` does not add it. */
  send(command: string[]): Promise<unknown>;
}

/** Remembers the first result that succeeds. */
export function remembered<T>(load: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () =>
    (result ??= load().catch((error: unknown) => {
      result = undefined;
      throw error;
    }));
}
