// Compiled, never run: every kind of client must be accepted without a cast.
import { ioredisAdapter } from '@redlatch/ioredis';
import { nodeRedisAdapter } from '@redlatch/node-redis';
import * as ioredis6 from 'ioredis';
import * as ioredis5 from 'ioredis5';
import * as redis6 from 'redis';
import * as redis5 from 'redis5';

ioredisAdapter(new ioredis5.Redis());
ioredisAdapter(new ioredis5.Cluster([]));
ioredisAdapter(new ioredis6.Redis({ replyMapping: 'resp3' }));
ioredisAdapter(new ioredis6.Cluster([]));

const sentinel = { name: 'main', sentinelRootNodes: [] };
nodeRedisAdapter(redis5.createClient({ RESP: 3 }));
nodeRedisAdapter(redis5.createClientPool(), { subscriber: redis5.createClient() });
nodeRedisAdapter(redis5.createCluster({ rootNodes: [] }));
nodeRedisAdapter(redis5.createSentinel(sentinel));
nodeRedisAdapter(
  redis6.createClient({ RESP: 2 }).withTypeMapping({ [redis6.RESP_TYPES.BLOB_STRING]: Buffer }),
);
nodeRedisAdapter(redis6.createClientPool(), { subscriber: redis6.createClient() });
nodeRedisAdapter(redis6.createCluster({ rootNodes: [] }));
nodeRedisAdapter(redis6.createSentinel(sentinel));

// @ts-expect-error the other library's client
ioredisAdapter(redis6.createClient());
// @ts-expect-error the other library's client
nodeRedisAdapter(new ioredis6.Redis());
// @ts-expect-error connect() has not been awaited
nodeRedisAdapter(redis6.createClient().connect());
