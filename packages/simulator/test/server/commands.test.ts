import fc from 'fast-check';
import { describeTwins, startTwins, type Twins } from './twins.js';

const SEED = 20_270;

const one = fc.constantFrom;
const key = one('a', 'b', 'ab', 'c*');
const field = one('f', 'g', 'h', '');
const integer = one('0', '1', '-1', '7', '-30', '9007199254740');
const notInteger = one('', 'x', '1.5', '01', '+1', ' 1', '-0', '1e3', '9223372036854775808');
const value = fc.oneof(integer, notInteger, one('é\0\n😀'));
// The short ones run out during a sequence.
const lifetime = fc.oneof(one('1', '2', '3', '60000'), one('1', '5', '0', '-1'), notInteger);
const some = (item: fc.Arbitrary<string | string[]>) => fc.array(item, { minLength: 1, maxLength: 3 });
const words = (name: string, ...parts: fc.Arbitrary<unknown>[]) =>
  fc.tuple(...parts).map((values) => [name, ...(values.flat(2) as string[])]);

const command = fc.oneof(
  { weight: 4, arbitrary: words('HSET', key, some(fc.tuple(field, value))) },
  { weight: 2, arbitrary: words('PEXPIRE', key, lifetime) },
  words('PEXPIREAT', key, one('1', '99999999999999', 'x')),
  words('SET', key, value, one<string[]>([], ['NX'], ['xx'], ['NX', 'XX'], ['PX'])),
  words('SET', key, value, one<string[]>(['PX'], ['NX', 'PX'], ['XX', 'px']), lifetime),
  words('HINCRBY', key, field, value),
  ...['GET', 'INCR', 'PTTL', 'TYPE', 'hgetall'].map((name) => words(name, key)),
  ...['DEL', 'EXISTS'].map((name) => words(name, some(key))),
  words('HSCAN', key, one(['0', 'MATCH', 'f*', 'COUNT', '1000'])),
  ...['HGET', 'HEXISTS'].map((name) => words(name, key, field)),
  ...['HMGET', 'HDEL'].map((name) => words(name, key, some(field))),
  words('PUBLISH', key, value),
  one(['TIME'], ['HSET', 'a', 'f', '1', 'g']),
);

const DESCRIBE_REPLY = `
  local reply = redis.pcall(unpack(ARGV))
  return { type(reply), type(reply) == 'table' and (reply.err or cjson.encode(reply)) or tostring(reply) }`;
const route = one<string[]>(
  [],
  ['EVAL', 'return redis.call(unpack(ARGV))', '0'],
  ['EVAL', 'return { pcall(redis.call, unpack(ARGV)) }', '0'],
  ['EVAL', DESCRIBE_REPLY, '0'],
);

describeTwins('the simulated server agrees with Redis', () => {
  let twins: Twins;
  beforeAll(async () => void (twins = await startTwins()));
  afterAll(() => twins.stop());
  beforeEach(() => twins.send('FLUSHALL'));

  /** For a script that must succeed, so that two equal errors do not pass for agreement. */
  async function evaluate(source: string, ...args: string[]): Promise<void> {
    const { reply } = await twins.send('EVAL', source, '0', ...args);
    expect(reply?.error).toBeUndefined();
  }

  const forAll = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number, check: (value: T) => Promise<unknown>) =>
    fc.assert(
      fc.asyncProperty(arbitrary, async (value) => void (await check(value))),
      { seed: SEED, numRuns, includeErrorInReport: true },
    );

  test('on sequences of commands, sent directly and from Lua', () =>
    forAll(
      fc.array(fc.tuple(route, command), { minLength: 1, maxLength: 60, size: 'max' }),
      60,
      async (steps) => {
        await twins.send('FLUSHALL');
        for (const step of steps) await twins.send(...step.flat());
      },
    ));

  test('on patterns of keys', async () => {
    for (const name of ['a', 'b', 'ab', 'abc', 'ba', 'c*', 'a]', '?']) await twins.send('SET', name, '1');
    const part = one('a', 'b', 'c', '*', '?', '[ab]', '[^a]', '[a-c]', '[c-a]', '[\\]]', '\\*', '\\?');
    await forAll(some(part), 150, (parts) => twins.send('KEYS', parts.join('')));
  });

  test('on the limits of integers', async () => {
    const largest = '9223372036854775807';
    await twins.send('SET', 'a', largest);
    await twins.send('INCR', 'a');
    await twins.send('PEXPIRE', 'a', largest);
    await twins.send('SET', 'a', '1', 'PX', largest);
    await twins.send('HSET', 'b', 'f', `-${largest}`);
    await twins.send('HINCRBY', 'b', 'f', '-2');
  });

  test('on numbers', () => {
    const number = fc.oneof(
      fc.integer({ min: -1000, max: 1000 }).map(String),
      fc.integer({ min: 1, max: 1000 }).map((whole) => `${whole}.0`),
      fc.integer({ min: 1, max: 1e7 }).map((thousandths) => String(thousandths / 1000)),
      fc.integer({ min: 0, max: 1e9 }).map((us) => String(1.8e15 + us)),
      one('1e3', '0x10', ' 5 ', '99999999999999', '100000000000000'),
    );
    const source = `
      local a, b, results = ARGV[1], ARGV[2], {}
      for _, n in ipairs({ tonumber(a), a + b, a - b, a * 2, a / 4, a % 7, math.floor(a / 1000), math.max(a, b, 3) }) do
        redis.call('SET', 'n', n)
        local stored = redis.call('GET', 'n')
        redis.call('DEL', 'n')
        results[#results + 1] = {
          -- A large fraction may end in either of two digits that read back the same.
          tonumber(stored) == n, (n % 1 == 0 or math.abs(n) < 1e6) and stored,
          n, tostring(n), cjson.encode(n), table.concat({ n, 'x' }, ' '),
          string.format('%.0f', n), string.format('%d%% %s %.2f', n, n, n), ('%s'):format(n),
          -- Beyond these, concatenation differs, as numbers.lua says.
          math.abs(n) < 1e14 and (n % 1 == 0 or string.find(tostring(n), '.', 1, true)) and n .. '' or '',
        }
      end
      return results`;
    return forAll(fc.tuple(number, number), 150, (pair) => evaluate(source, ...pair));
  });

  test('on JSON', () => {
    const text = fc.oneof(fc.string({ unit: 'binary-ascii' }), fc.string({ unit: 'grapheme' }));
    const scalar = fc.oneof(
      text,
      fc.maxSafeInteger(),
      fc.integer(),
      one<unknown>(null, true, false, 0.1, 1e21),
    );
    // One field, because the order of several is open.
    const object = fc.tuple(text, scalar).map(([name, item]) => ({ [name]: item }));
    const document = fc.array(fc.oneof(scalar, object, fc.array(scalar)));
    const escape = (json: string) =>
      json.replace(/[\u007f-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
    const source = `
      local items = cjson.decode(ARGV[1])
      return { #items, items[1] == cjson.null, type(items[1]) == 'string' and items[1], cjson.encode({ 0, unpack(items) }) }`;
    // Servers differ in how an empty array comes back.
    const filled = document.filter(
      (items) => !items.some((item) => Array.isArray(item) && item.length === 0),
    );
    return forAll(fc.tuple(filled, fc.boolean()), 200, ([items, plain]) =>
      evaluate(source, plain ? JSON.stringify(items) : escape(JSON.stringify(items, null, 1))),
    );
  });

  test.each([
    "return { 1, 2.9, -2.9, 'a', true, false, { {} }, { ok = 'FINE' }, nil, 'cut off' }",
    "return { redis.sha1hex(''), redis.sha1hex('é'), redis.sha1hex(12) }",
    'return { (pcall(unpack, {}, 1, 7990)), (pcall(unpack, {}, 1, 8000)) }',
    "return { (pcall(string.format, '%s', nil)), (pcall(string.format, '%d', 'x')), (pcall(cjson.encode, 1 / 0)) }",
    "local t = {} for i, text in ipairs({ '', '[1,]', '[1', '{1:2}', '\"a', '1 2' }) do t[i] = pcall(cjson.decode, text) end return t",
    "return { cjson.encode({}), cjson.encode({ 1, nil, 3 }), tonumber('ff', 16), tonumber(false) == nil }",
    "return string.match(redis.call('INFO', 'server'), 'run_id:%w+')",
    "return { string.match(redis.call('INFO', 'replication'), '(role:%a+).*(master_replid:%w+).*(second_repl_offset:%S+)') }",
  ])('on %s', (source) => evaluate(source));

  test.each(
    [
      ['EVALSHA', 'a'.repeat(40), '0'],
      ['EVAL', "\nerror('mine')", '0'],
      ['EVAL', "error({ err = 'MINE too' })", '0'],
      ['EVAL', "return { err = 'MINE too' }", '0'],
      ['EVAL', 'return missing', '0'],
      ['EVAL', 'leaked = 1', '0'],
      ['EVAL', 'return 1', '2', 'a'],
      ['EVAL', 'return 1', '-1'],
      ['EVAL', "redis.call('SET', 'kept', 1)\nredis.call('PEXPIRE', 'kept', 1.5)", '0'],
      ['HGET', 'a'],
    ].map((words) => [words]),
  )('on the error of %j', async (words) => {
    expect((await twins.send(...words)).reply).toEqual({ error: expect.any(String) });
  });
});
