import { Cluster, type Redis } from 'ioredis';
import { connect, LEASE_MS, type Library, pipelining } from '../library.js';

const RELEASE = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end";

/** The least that a lock with a command for each step can do: no waiting, renewal, re-entry or token. */
export default {
  role: 'limit',
  topologies: ['standalone', 'cluster', 'redlock'],
  kinds: ['lock'],
  accepts: ({ type, names }) => type === 'cycles' && names === 'distinct',
  settings: pipelining,
  async open(job) {
    const clients = await connect(job);
    const [first] = clients;
    const [sha] = (await Promise.all(
      clients
        .flatMap((client: Redis | Cluster) => (client instanceof Cluster ? client.nodes('master') : [client]))
        .map((node) => node.script('LOAD', RELEASE)),
    )) as [string];

    function onMajority(send: (client: Redis) => Promise<unknown>): Promise<unknown> {
      if (clients.length === 1) return send(first);
      return new Promise((resolve, reject) => {
        let answers = 0;
        const count = () => ++answers > clients.length / 2 && resolve(undefined);
        for (const client of clients) send(client).then(count, reject);
      });
    }
    return {
      async run(name, body) {
        await onMajority((client) => client.set(name, 'owner', 'PX', LEASE_MS, 'NX'));
        await body();
        await onMajority((client) => client.evalsha(sha, 1, name, 'owner'));
      },
    };
  },
} satisfies Library;
