import type { RedisAdapter } from '../adapter.js';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** One socket to one server. It never reconnects, resends, times out or applies a key prefix. */
export interface Connection {
  /** False as soon as the socket is lost, which tells a failure from an error reply. */
  isOpen(): boolean;
  /** Writes in call order. Bulk replies are strings. */
  send(command: string[]): Promise<unknown>;
  subscribe(channel: string, sharded: boolean): Promise<unknown>;
  unsubscribe(channel: string, sharded: boolean): Promise<unknown>;
}

export interface DialRequest {
  /** The Cluster node to reach. Undefined elsewhere: find the present primary. */
  readonly node: Endpoint | undefined;
  readonly purpose: 'commands' | 'channels' | 'shard-channels';
  /** Destroy the socket when this aborts, even if it is still connecting. */
  readonly signal: AbortSignal;
  readonly onMessage: (channel: string, message: string) => void;
  /** The socket failed, or the server ended a subscription. May be called more than once. */
  readonly onBreak: (cause: unknown) => void;
}

export interface ClusterDriver {
  /** Nodes that can be asked for the slot map. */
  seeds(): Promise<Endpoint[]>;
  /** Where to reach a node that announces itself under this address. */
  locate(announced: Endpoint): Endpoint;
}

/** The part of an adapter that depends on the client library. */
export interface Driver extends Pick<
  RedisAdapter,
  'topology' | 'keyPrefix' | 'address' | 'isClosed' | 'run'
> {
  /** Required for a Cluster. */
  readonly cluster?: ClusterDriver;
  /** Throws if the user has yet to do something, such as connect, before any call can work. */
  assertUsable?(): void;
  /** Opens an unreferenced socket with the credentials, database and TLS settings of the user's client. */
  dial(request: DialRequest): Promise<Connection>;
}

export function addressOf({ host, port }: Endpoint): string {
  return `${host}:${port}`;
}
