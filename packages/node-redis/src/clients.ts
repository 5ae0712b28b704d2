import type { Endpoint } from 'redlatch';

// What the adapter uses of node-redis 5 and 6. Their own types differ, and vary with modules, scripts and RESP.

interface CommandOptions {
  readonly typeMapping?: object;
  readonly timeout?: number | undefined;
  readonly abortSignal?: undefined;
  readonly asap?: false;
}

export interface AnyClient {
  readonly isOpen: boolean;
  /** Counts a single client's connections. */
  readonly socketEpoch?: number;
}

type ChannelListener = (message: string, channel: string) => void;

export interface Client extends AnyClient {
  readonly isReady: boolean;
  readonly options?: { socket?: Partial<Endpoint> & { path?: string }; database?: number };
  sendCommand(args: string[], options: CommandOptions): Promise<unknown>;
  duplicate(overrides: object): Client;
  connect(): Promise<unknown>;
  destroy(): void;
  unref(): void;
  on(event: string, listener: (cause: unknown) => void): Client;
  subscribe(channel: string, listener: ChannelListener): Promise<void>;
  sSubscribe(channel: string, listener: ChannelListener): Promise<void>;
  unsubscribe(channel: string): Promise<void>;
  sUnsubscribe(channel: string): Promise<void>;
}

export interface Pool extends AnyClient {
  readonly idleClients: number;
  readonly totalClients: number;
  sendCommand(args: string[], options: CommandOptions): Promise<unknown>;
  execute<T>(task: (client: Client) => T): Promise<T>;
}

export interface Sentinel extends AnyClient {
  sendCommand(isReadonly: false, args: string[], options: CommandOptions): Promise<unknown>;
  getMasterNode(): Endpoint | undefined;
}

interface ClusterNode extends Endpoint {
  readonly client?: Client;
}

export interface Cluster extends AnyClient {
  readonly masters: ClusterNode[];
  readonly replicas: ClusterNode[];
  sendCommand(
    key: string | undefined,
    isReadonly: false,
    args: string[],
    options: CommandOptions,
  ): Promise<unknown>;
  nodeClient(node: ClusterNode): Promise<Client>;
}

/** Keeps the user's timeout, which drops a command that is still unsent, but none of the other options. */
export const PLAIN_REPLY: CommandOptions = { typeMapping: {}, abortSignal: undefined, asap: false };

/** For a connected client, which writes within the tick: a timeout would only cost a timer. */
export const UNTIMED: CommandOptions = { ...PLAIN_REPLY, timeout: undefined };

/** `UNTIMED` less what the client does not set anyway: merging a new property in costs node-redis about 0.5 µs. */
export function untimedFor(set: object): CommandOptions {
  return Object.fromEntries(Object.entries(UNTIMED).filter(([name]) => name in set));
}

export function describe(socket: NonNullable<Client['options']>['socket']): string {
  return socket?.path ?? `${socket?.host ?? 'localhost'}:${socket?.port ?? 6379}`;
}
