import { parseDuration } from '../src/arguments';
import { parseEndpoint } from '../src/redis/endpoint';
import { openSite, type Site } from './fixture';
import { redlatch } from './processes';

let t: Site;
beforeAll(async () => void (t = await openSite()));
afterAll(() => t[Symbol.asyncDispose]());

test.each([
  ['0', 0],
  ['500ms', 500],
  ['10s', 10_000],
  ['10S', 10_000],
  ['.5 sec', 500],
  ['1.5m', 90_000],
  ['2 minutes', 120_000],
  ['1h30m', 5_400_000],
  [' 1 hour 30 min ', 5_400_000],
  ['2d', 172_800_000],
])('the duration %j is %d ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each([
  ['10', /Give a unit, such as 10s/],
  ['1M', /minutes or months/],
  ['30d', /24 days/],
  ...['', '1h30', '1:30', '1,5s', '-5s', '1.2.3s', '1e3s', '5 parsecs', '1mo', 'soon'].map((text) => [
    text,
    /every number a unit/,
  ]),
] as [string, RegExp][])('the duration %j is refused', (text, message) => {
  expect(() => parseDuration(text)).toThrow(message);
});

test('a URL gives the host, credentials, database and TLS', () => {
  expect(parseEndpoint('rediss://app:p%2Fw@rd@[::1]/3', 6379)).toEqual({
    host: '::1',
    port: 6379,
    tls: true,
    username: 'app',
    password: 'p/w@rd',
    database: 3,
  });
});

test.each([
  'host:6379',
  'http://host',
  'redis://',
  'redis://:sesame/x@host',
  'redis://app:1/sesame@host',
  'redis://app:1#sesame@host',
  'redis://:sesame%@host',
  'redis://host?password=sesame',
])('the URL %s is refused without being quoted', (url) => {
  expect(() => parseEndpoint(url, 6379)).toThrow(/^A Redis URL is malformed(?!.*sesame)/);
});

test.each([
  [['lss'], /unknown command 'lss' \(Did you mean ls\?\)/],
  [['run', 'job', '--wait', '10', '--', 'true'], /--wait.*Give a unit/],
  [['run', 'job', 'echo', '--json'], /then -- and the command/],
  [['run', 'job', 'npm', 'test', '--', 'unit'], /then -- and the command/],
  [['run', '--', 'echo', 'true'], /one lock name/],
  [['run', 'job', '--'], /missing required argument/],
  [['run', 'job', '--grace', '20s', '--', 'true'], /a third of --watchdog/],
  [['inspect', ''], /name/],
  [['ls', '--prefix', 'a{b}'], /prefix/],
  [['ls', '--cluster', '--sentinel', 'main'], /cannot be used with/],
  [['ls', '--password=sesame'], /unknown option '--password'\n/],
  [['ls', '-asesame'], /unknown option '-a'\n/],
  [['redis://:sesame@host', 'ls'], /unknown command 'redis:\/\/\*\*\*@host'/],
  [['ls', '--\x1b[2J'], /--\\u001b\[2J/],
])('%j is a usage error', async (args, message) => {
  const { code, stdout, stderr } = await t.ask(...args);
  expect(stderr).toMatch(message);
  expect({ code, stdout }).toEqual({ code: 64, stdout: '' });
});

test('no command is a usage error', async () => {
  expect(await t.cli().done).toEqual({
    code: 64,
    stdout: '',
    stderr: expect.stringMatching(/Name a command/),
  });
});

test('there is no default server, and --json covers errors', async () => {
  const { code, stderr } = await redlatch(['ls', '--json']).done;
  expect(JSON.parse(stderr)).toEqual({
    error: { code: 'USAGE', message: expect.stringMatching(/REDIS_URL/) },
  });
  expect(code).toBe(64);
});

test('--help lists the exit codes and not the URL', async () => {
  const { code, stdout } = await t.cli('run', '--help').done;
  expect(stdout).toMatch(/--min-hold[^]*--url[^]*75 +the lock is busy/);
  expect(stdout).not.toContain(t.server.url);
  expect(code).toBe(0);
});
