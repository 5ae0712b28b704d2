// A real Redis and a simulated server, which get the same commands at the same time and must agree.
import { spawnSync } from 'node:child_process';
import { startRedis } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { loadLua, Server } from '../../src/server/index.js';

export type Message = [channel: string, message: string];

export interface Twins {
  /** Rejects unless the replies, the published messages and the keyspaces are equal. An error is a reply. */
  send(...words: string[]): Promise<{ reply: any; messages: Message[] }>;
  stop(): Promise<void>;
}

// Before 7.2 the clock moves during a script, so there is no one time to give the simulated server.
const version = spawnSync(process.env.REDLATCH_REDIS_BINARY ?? 'redis-server', ['--version']).stdout;
export const describeTwins = / v=(6|7\.0)\./.test(String(version)) ? describe.skip : describe;

const END = 'end of the command';
const NOT_IN_VALKEY = / Please use EVAL\.|(?<=script: )\w{40}, /;
const DUMP = `
  local keys = {}
  for index, key in ipairs(redis.call('KEYS', '*')) do
    local read = redis.call('TYPE', key).ok == 'hash' and 'HGETALL' or 'GET'
    keys[index] = { key, redis.call('PTTL', key), redis.call(read, key) }
  end
  return keys`;

/** Scripts write fields in the order of `pairs`, which Lua leaves open, so a dump's order does not count. */
function toKeyspace(dump: unknown): unknown {
  const toFields = (words: string[]) =>
    Object.fromEntries(words.flatMap((word, at) => (at % 2 ? [] : [[word, words[at + 1]]])));
  return Object.fromEntries(
    (dump as [string, number, string | string[]][]).map(([key, ttl, value]) => [
      key,
      { ttl, value: Array.isArray(value) ? toFields(value) : value },
    ]),
  );
}

/** The same goes for the order of channels. The order within a channel counts. */
const byChannel = (messages: Message[]) => messages.toSorted(([a], [b]) => a.localeCompare(b));

export async function startTwins(): Promise<Twins> {
  // Large hashes have no order of fields. Active expiry would remove keys at times that nobody sees.
  const redis = await startRedis({
    args: ['--hash-max-listpack-value', '10000', '--enable-debug-command', 'local', '--appendonly', 'no'],
  });
  await redis.command('DEBUG', 'SET-ACTIVE-EXPIRE', '0');
  const info = String(await redis.command('INFO'));
  const isValkey = info.includes('valkey_version');
  const runId = /run_id:(\w+)/.exec(info)![1]!;
  const replicationId = /master_replid:(\w+)/.exec(info)![1]!;

  const connection = new Redis(redis.port, redis.host, { protocol: 2 });
  const listener = connection.duplicate();
  const heard: Message[] = [];
  let onEnd = () => {};
  listener.on('pmessage', (_, channel, message) =>
    channel === END ? onEnd() : heard.push([channel, message]),
  );
  await listener.psubscribe('*');

  let now = 0;
  const published: Message[] = [];
  const server = new Server(await loadLua(), {
    now: () => now,
    runId,
    onPublish(channel, message) {
      published.push([channel, message]);
      return 1;
    },
  });

  function comparable(reply: any): unknown {
    if (Array.isArray(reply)) return reply.map(comparable);
    if (reply?.message !== undefined) return { error: comparable(reply.message) };
    if (typeof reply !== 'string') return reply;
    // The simulated server has one id for both, and words its errors as Redis does.
    return (isValkey ? reply.replace(NOT_IN_VALKEY, '') : reply).replaceAll(replicationId, runId);
  }

  /** Time stands still in a transaction, so TIME tells what the command saw. */
  async function sendReal(words: string[]) {
    const ended = new Promise<void>((resolve) => (onEnd = resolve));
    const call = ([name, ...args]: string[]) => connection.call(name!, ...args).catch((error) => error);
    const transaction = [['MULTI'], ['TIME'], words, ['EVAL', DUMP, '0'], ['TIME'], ['EXEC']];
    connection.stream.cork();
    const replies = [...transaction, ['PUBLISH', END, '']].map(call);
    connection.stream.uncork();
    const [, , queued, , , results] = await Promise.all(replies);
    await ended;
    if (queued !== 'QUEUED') return { reply: queued };
    const [time, reply, dump, timeAfter] = results;
    expect(timeAfter).toEqual(time);
    now = time[0] * 1000 + time[1] / 1000;
    return { reply, dump };
  }

  function sendSimulated(words: string[]): unknown {
    try {
      return server.command(...words);
    } catch (error) {
      return error;
    }
  }

  async function compare(words: string[]) {
    const real = await sendReal(words);
    const reply = comparable(words[0] === 'KEYS' && real.dump ? real.reply.sort() : real.reply);
    const messages = heard.splice(0);
    const command = words.map((word) => word.slice(0, 300));
    expect({
      command,
      reply: comparable(sendSimulated(words)),
      messages: byChannel(published.splice(0)),
      keys: real.dump && toKeyspace(server.command('EVAL', DUMP, '0')),
    }).toEqual({ command, reply, messages: byChannel(messages), keys: real.dump && toKeyspace(real.dump) });
    return { reply, messages };
  }

  let last: Promise<unknown> = Promise.resolve();
  return {
    send(...words) {
      const result = last.then(() => compare(words));
      last = result.catch(() => {});
      return result;
    },
    async stop() {
      await last;
      server.close();
      connection.disconnect();
      listener.disconnect();
      await redis.stop();
    },
  };
}
