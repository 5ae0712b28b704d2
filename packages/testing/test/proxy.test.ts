import { once } from 'node:events';
import { connect } from 'node:net';
import { startProxy, startRedis, waitFor } from '@redlatch/testing';
import { sendCommand } from '../src/command.js';

let server, proxy;
const viaProxy = (...args: string[]) => sendCommand(proxy, args);

beforeAll(async () => (server = await startRedis()));
afterAll(() => server.stop());
beforeEach(async () => {
  await server.command('FLUSHALL');
  proxy = await startProxy(server);
});
afterEach(() => proxy.stop());

test('drops the reply of the first matching request only, after Redis has run it', async () => {
  const dropped = proxy.dropNextReply(/^APPEND key/);
  const large = 'x'.repeat(500_000);
  expect(await viaProxy('PING')).toBe('PONG');
  await expect(viaProxy('APPEND', 'key', large)).rejects.toThrow('ECONNRESET');
  await dropped;
  expect(await viaProxy('APPEND', 'key', 'y')).toBe(large.length + 1);
});

test('holds traffic until healed, and delivers a request even if its sender has left', async () => {
  proxy.swallow();
  const reply = viaProxy('INCR', 'waiting');
  connect(proxy.port, proxy.host).end('INCR gone\r\n').resume();
  await expect(waitFor(() => server.command('DBSIZE'), { timeoutMs: 200 })).rejects.toThrow('in vain');
  proxy.heal();
  expect(await reply).toBe(1);
  await waitFor(() => server.command('EXISTS', 'gone'));
});

test('delays both directions', async () => {
  proxy.delay(100);
  const socket = connect(proxy.port, proxy.host);
  const sentAt = performance.now();
  socket.write('PING\r\n');
  await once(socket, 'data');
  socket.destroy();
  expect(performance.now() - sentAt).toBeGreaterThanOrEqual(200);
  expect(() => proxy.delay(NaN)).toThrow('The delay must be');
});

test.each(['reset', 'refuse'])('%s() resets open connections', async (fault) => {
  const blocked = viaProxy('BLPOP', 'nothing', '0');
  await waitFor(async () => (await server.command('CLIENT', 'LIST')).includes('cmd=blpop'));
  proxy[fault]();
  await expect(blocked).rejects.toThrow('ECONNRESET');
  await waitFor(async () => !(await server.command('CLIENT', 'LIST')).includes('cmd=blpop'));
});

test('refuses connections until healed, however quickly the two alternate', async () => {
  for (const step of ['refuse', 'heal', 'refuse']) proxy[step]();
  await new Promise(setImmediate);
  await expect(viaProxy('PING')).rejects.toThrow('ECONNREFUSED');
  for (const step of ['heal', 'refuse', 'heal', 'heal']) proxy[step]();
  expect(await viaProxy('PING')).toBe('PONG');
});

test('passes on the death of the server, and works again once that is back', async () => {
  await server.kill();
  await expect(viaProxy('PING')).rejects.toThrow(/ECONNRESET|EPIPE/);
  await server.restart();
  expect(await viaProxy('PING')).toBe('PONG');
});

test('carries TLS', async () => {
  await using secure = await startRedis({ tls: true });
  await using tunnel = await startProxy(secure);
  expect(await sendCommand({ ...tunnel, tlsCa: secure.tlsCa }, ['PING'])).toBe('PONG');
});
