import type { Connection, DialRequest, Endpoint } from 'redlatch';
import { UNTIMED, type Client } from './clients.js';

/** Turns off whatever would reconnect, cache, delay or rewrite a command. */
const ONE_SOCKET = {
  // The other options hold its parts already, and it would override the address.
  url: undefined,
  keyPrefix: undefined,
  commandOptions: UNTIMED,
  commandsQueueMaxLength: undefined,
  clientSideCache: undefined,
  emitInvalidate: undefined,
  pingInterval: undefined,
  readonly: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
};

export async function dial(
  template: Client,
  { signal, onMessage, onBreak }: DialRequest,
  { node, database = template.options?.database }: { node?: Endpoint; database?: number } = {},
): Promise<Connection> {
  signal.throwIfAborted();
  const client = template.duplicate({
    ...ONE_SOCKET,
    database,
    // The signal reaches a socket that is still connecting, which destroy() does not.
    socket: {
      ...template.options?.socket,
      ...node,
      reconnectStrategy: false,
      socketTimeout: undefined,
      signal,
    },
  });
  client.on('error', onBreak).on('sharded-channel-moved', () => {
    onBreak('A channel moved to another shard');
  });
  signal.addEventListener('abort', () => {
    try {
      client.destroy();
    } catch {
      // node-redis 5 throws if the socket has closed already.
    }
  });
  client.unref();
  await client.connect();
  const listener = (message: string, channel: string): void => {
    onMessage(channel, message);
  };
  return {
    isOpen: () => client.isReady,
    send: (command) => client.sendCommand(command, UNTIMED),
    subscribe: (channel, sharded) =>
      sharded ? client.sSubscribe(channel, listener) : client.subscribe(channel, listener),
    unsubscribe: (channel, sharded) => (sharded ? client.sUnsubscribe(channel) : client.unsubscribe(channel)),
  };
}
