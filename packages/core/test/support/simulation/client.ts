import type { RedisAdapter, Runtime, ScriptCall, Subscriber, SubscriberListener } from 'redlatch';
import { Socket, type Route } from './socket.js';

const RECONNECT_MS = 50;

/** What a Redis client does with its commands when it has no connection. */
export interface Manner {
  /** Whether commands that were in flight are sent again, or rejected. */
  readonly resends: boolean;
  /** After how many failed reconnections the waiting commands are rejected. */
  readonly retries: number;
}

interface Command {
  readonly words: readonly string[];
  serve(socket: Socket): unknown;
  resolve(reply: never): void;
  reject(error: unknown): void;
}

/** A Redis client that reconnects by itself. */
class Client {
  isClosed = false;
  private socket: Socket | undefined;
  private readonly inFlight = new Set<Command>();
  private offline: Command[] = [];
  private failures = 0;

  constructor(
    private readonly route: Route,
    private readonly manner: Manner,
    private readonly listener?: { onMessage: SubscriberListener['onMessage']; onReconnected(): void },
  ) {
    this.connect();
  }

  request<T>(words: readonly string[], serve: (socket: Socket) => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.isClosed) reject(new Error('Connection is closed.'));
      else if (this.socket) this.send({ words, serve, resolve, reject });
      else this.offline.push({ words, serve, resolve, reject });
    });
  }

  close(): void {
    this.isClosed = true;
    this.socket?.close();
    for (const { reject } of [...this.inFlight, ...this.offline]) reject(new Error('Connection is closed.'));
  }

  private send(command: Command): void {
    const socket = this.socket!;
    this.inFlight.add(command);
    socket.send(command.words, () => {
      try {
        const reply = command.serve(socket);
        return () => this.inFlight.delete(command) && command.resolve(reply as never);
      } catch (error) {
        return () => this.inFlight.delete(command) && command.reject(error);
      }
    });
  }

  private connect(): void {
    const { server, proxy } = this.route;
    if (this.isClosed) return;
    if (server.state === 'down' || proxy?.refusing) {
      this.route.onFault();
      return this.retry();
    }
    this.socket = new Socket(this.route, this.onReset, (...args) => this.listener?.onMessage(...args));
    for (const command of this.offline.splice(0)) this.send(command);
    if (this.failures > 0) this.listener?.onReconnected();
    this.failures = 0;
  }

  private readonly onReset = (): void => {
    this.socket?.close();
    this.socket = undefined;
    if (this.manner.resends) this.offline = [...this.inFlight];
    else for (const { reject } of this.inFlight) reject(new Error('read ECONNRESET'));
    this.inFlight.clear();
    this.retry();
  };

  private retry(): void {
    if (++this.failures % (this.manner.retries + 1) === 0)
      for (const { reject } of this.offline.splice(0)) reject(new Error('The client is offline'));
    this.route.host.after(RECONNECT_MS, () => this.connect());
  }
}

/** The twin of what `connect` in open.cjs gives. */
export function openConnection(route: Route, runtime: Runtime, manner: Manner) {
  const { server, proxy } = route;
  const clients = [new Client(route, manner)];
  const [main] = clients;
  const another = (...args: [Manner, ConstructorParameters<typeof Client>[2]?]): Client => {
    const client = new Client(route, ...args);
    clients.push(client);
    if (main.isClosed) client.close();
    return client;
  };
  const runOn = (client: Client, call: ScriptCall): Promise<string> =>
    client.request([call.command, ...call.keys, ...call.args], () => server.run(call));

  function openSubscriber(listener: SubscriberListener): Subscriber {
    const wanted = new Set<string>();
    const update = (): Promise<void> =>
      client.request(['SUBSCRIBE'], ({ channels }) => {
        channels.clear();
        for (const channel of wanted) channels.add(channel);
      });
    const client = another(
      { resends: true, retries: Infinity },
      {
        onMessage: (channel, message) => listener.onMessage(channel, message),
        onReconnected: () =>
          void update().then(
            () => wanted.size > 0 && listener.onResubscribed(),
            () => {},
          ),
      },
    );
    return {
      subscribe: (channel) => (wanted.add(channel), update()),
      unsubscribe: (channel) => (wanted.delete(channel), update().catch(() => {})),
      close: () => client.close(),
    };
  }

  const adapter: RedisAdapter = {
    topology: 'standalone',
    keyPrefix: '',
    address: `${server.host}:${(proxy ?? server).port}`,
    runtime,
    isClosed: () => main.isClosed,
    run: (call) => runOn(main, call),
    async *scan(glob) {
      yield await main.request(['SCAN', glob], () => server.node.keys(glob));
    },
    openSubscriber,
    openConfirmer() {
      const client = another({ resends: false, retries: 0 });
      return {
        run: async (call) => ({ reply: await runOn(client, call), acknowledged: 0 }),
        close: () => client.close(),
      };
    },
  };
  return {
    raw: { ping: () => main.request(['PING'], () => 'PONG') },
    adapter,
    close: () => clients.forEach((client) => client.close()),
  };
}
