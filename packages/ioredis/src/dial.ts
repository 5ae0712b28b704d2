import type { Redis, RedisOptions } from 'ioredis';
import type { Connection, DialRequest } from 'redlatch';

/** Turns off whatever would reconnect, resend, delay, log or rewrite a command. */
const ONE_SOCKET: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  reconnectOnError: null,
  autoResubscribe: false,
  enableOfflineQueue: true,
  enableReadyCheck: false,
  enableAutoPipelining: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  keyPrefix: '',
  readOnly: false,
  monitor: false,
  sentinelRetryStrategy: () => null,
  sentinelCommandTimeout: 750,
  updateSentinels: false,
  failoverDetector: false,
};

export async function dial(
  template: Redis,
  overrides: RedisOptions,
  { signal, onMessage, onBreak }: DialRequest,
): Promise<Connection> {
  const redis = template.duplicate({ ...ONE_SOCKET, ...overrides });
  redis.on('error', onBreak).on('message', onMessage).on('smessage', onMessage);
  redis.on('end', () => {
    onBreak('The connection was lost');
  });
  redis.on('moved', () => {
    onBreak('A channel moved to another shard');
  });
  signal.addEventListener('abort', () => {
    if (redis.status !== 'end') redis.disconnect();
    // disconnect() waits for the server to hang up, which a silent one never does.
    (redis.stream as Redis['stream'] | undefined)?.destroy();
  });
  await redis.connect();
  redis.stream.unref();
  return {
    isOpen: () => redis.status === 'ready' && redis.stream.writable,
    send: (command) => redis.call((command[0] ?? '').toLowerCase(), command.slice(1)),
    subscribe: (channel, sharded) => redis.call(sharded ? 'ssubscribe' : 'subscribe', channel),
    unsubscribe: (channel, sharded) => redis.call(sharded ? 'sunsubscribe' : 'unsubscribe', channel),
  };
}
