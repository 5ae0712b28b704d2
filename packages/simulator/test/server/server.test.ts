// What has no counterpart in Redis to compare with.
import { createHash } from 'node:crypto';
import { loadLua, Server } from '../../src/server/index.js';
import type { ServerOptions } from '../../src/server/server.js';

const START = 1_800_000_000_000;

async function start(options: Partial<ServerOptions> = {}): Promise<Server> {
  return new Server(await loadLua(), { now: () => START, runId: 'run', onPublish: () => 0, ...options });
}

const evaluate = (server: Server, script: string) =>
  server.run({ command: 'EVAL', script, keys: [], args: [] });

test('a key lives through its last millisecond on the given clock', async () => {
  let now = START + 0.25;
  const server = await start({ now: () => now });
  expect(server.command('TIME')).toEqual(['1800000000', '250']);
  server.command('SET', 'a', '1', 'PX', '3600000');
  now = START + 3_600_000.9;
  expect(server.command('PTTL', 'a')).toBe(0);
  now = START + 3_600_001;
  expect(server.command('PTTL', 'a')).toBe(-2);
});

test('servers share neither keys nor the script cache', async () => {
  const [first, second] = [await start(), await start()];
  const source = "return 'count ' .. redis.call('INCR', KEYS[1])";
  const script = createHash('sha1').update(source).digest('hex');
  const byHash = { command: 'EVALSHA' as const, script, keys: ['a'], args: [] };

  expect(first.run({ ...byHash, command: 'EVAL', script: source })).toBe('count 1');
  expect(first.run(byHash)).toBe('count 2');
  expect(() => second.run(byHash)).toThrow(/^NOSCRIPT/);
  expect(second.command('KEYS', '*')).toEqual([]);
  first.command('SCRIPT', 'FLUSH');
  expect(() => first.run(byHash)).toThrow(/^NOSCRIPT/);
});

test('pairs, next and cjson go in sorted order, whatever the hash seed', async () => {
  const channels: string[] = [];
  const server = await start({ onPublish: (channel) => channels.push(channel) });
  const reply = evaluate(
    server,
    `local map = { q = 1, b = 1, z = 1, a = 1, m = 1, gone = 1, [10] = 1, [9] = 1 }
     for key in pairs(map) do map.gone = nil redis.call('PUBLISH', key, '') end
     return next(map, 'b') .. cjson.encode(map)`,
  );
  expect(channels).toEqual(['9', '10', 'a', 'b', 'm', 'q', 'z']);
  expect(reply).toBe('m{"9":1,"10":1,"a":1,"b":1,"m":1,"q":1,"z":1}');
});

test.each([
  ['return math.random()', /random/],
  ['return os.time()', /nonexistent global variable 'os'/],
  ['for _ in pairs({ [{}] = 1 }) do end', /cannot order keys/],
  ["return redis.call('ZADD', 'a', 1, 'b')", /^ERR Unknown Redis command/],
  ["return redis.call('GET')", /^ERR Wrong number of args/],
  ["return redis.call('GET', false)", /must be strings or integers/],
  ['return (', /^ERR Error compiling script/],
  ['return 1', /not a string/],
])('%s is refused', async (script, message) => {
  const server = await start();
  expect(() => evaluate(server, script)).toThrow(message);
});

test('a failure in onPublish reaches the caller and leaves the server usable', async () => {
  const server: Server = await start({ onPublish: () => server.command('DEL', 'a') as number });
  const script = "redis.pcall('PUBLISH', 'a', 'b') redis.call('SET', 'a', 'after') return ''";
  expect(() => evaluate(server, script)).toThrow('inside onPublish');
  expect(server.command('GET', 'a')).toBe('after');
});

test('a closed server refuses calls, and can be closed again', async () => {
  const server = await start();
  server.close();
  server.close();
  expect(() => server.command('TIME')).toThrow('closed');
  expect(() => evaluate(server, "return ''")).toThrow('closed');
});
