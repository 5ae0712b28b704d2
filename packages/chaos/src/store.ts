import { Redis } from 'ioredis';
import type { Entry } from './history.js';
import type { Address } from './plan.js';

// KEYS: the counter. ARGV: a token and, to write, the new value. Replies with the value, or nil to a stale token.
const ACCESS = `
local counter, token, value = KEYS[1], ARGV[1], ARGV[2]
if tonumber(token) < tonumber(redis.call('HGET', counter, 'token') or 0) then
  redis.call('HINCRBY', counter, 'refused', 1)
  return nil
end
redis.call('HSET', counter, 'token', token)
if value then
  redis.call('HSET', counter, 'value', value)
  redis.call('HINCRBY', counter, 'writes', 1)
end
return tonumber(redis.call('HGET', counter, 'value') or 0)`;

const COUNTER = 'counter:';

type JobList = 'latches' | 'tickets';

/** What the locks protect: counters that refuse stale tokens. It also carries jobs between workers. */
export class Store {
  private readonly redis: Redis;

  constructor({ host, port }: Address) {
    this.redis = new Redis({ host, port, enableAutoPipelining: true });
  }

  /** Reads, runs `meanwhile`, and writes one more. The store counts the writes, so a killed worker hides none. */
  async increment(name: string, token: number, meanwhile: () => Promise<unknown>): Promise<void> {
    const value = (await this.redis.eval(ACCESS, 1, COUNTER + name, token)) as number | null;
    await meanwhile();
    if (value !== null) await this.redis.eval(ACCESS, 1, COUNTER + name, token, value + 1);
  }

  async counters(): Promise<Entry[]> {
    const keys = await this.redis.keys(`${COUNTER}*`);
    return Promise.all(
      keys.map(async (key): Promise<Entry> => {
        const fields = await this.redis.hmget(key, 'value', 'writes', 'refused');
        const [value = 0, writes = 0, refused = 0] = fields.map(Number);
        return { type: 'counter', name: key.slice(COUNTER.length), value, writes, refused };
      }),
    );
  }

  async postJobs(list: JobList, jobs: string[]): Promise<void> {
    await this.redis.rpush(list, ...jobs);
  }

  takeJob(list: JobList): Promise<string | null> {
    return this.redis.lpop(list);
  }

  close(): void {
    this.redis.disconnect();
  }
}
