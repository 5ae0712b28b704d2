import { startRedis, waitFor } from '@redlatch/testing';
import { Redis } from 'ioredis';

test('answers commands, on loopback only, and rejects with the error that Redis gave', async () => {
  await using server = await startRedis({ args: ['--maxmemory', '7mb'] });
  expect(await server.command('RPUSH', 'list', 'zoë', '')).toBe(2);
  expect(await server.command('LRANGE', 'list', '0', '-1')).toEqual(['zoë', '']);
  expect(await server.command('GET', 'missing')).toBeNull();
  expect(await server.command('CONFIG', 'GET', 'maxmemory')).toEqual(['maxmemory', String(7 * 2 ** 20)]);
  expect(await server.command('CONFIG', 'GET', 'bind')).toEqual(['bind', '127.0.0.1']);
  await expect(server.command('GET', 'list')).rejects.toThrow('WRONGTYPE');
});

test('restarts on the same port, with its data or without, also after a kill', async () => {
  await using server = await startRedis();
  const { pid } = server;
  await server.command('SET', 'key', 'kept');
  await server.kill();
  expect(server.state).toBe('down');
  await expect(server.command('PING')).rejects.toThrow('ECONNREFUSED');

  await server.restart({ keepData: true });
  expect(server.pid).not.toBe(pid);
  expect(await server.command('GET', 'key')).toBe('kept');
  await server.command('SAVE');
  await server.restart();
  expect(await server.command('GET', 'key')).toBeNull();
});

test('a paused server answers only once resumed, and can be stopped', async () => {
  await using server = await startRedis();
  server.pause();
  const answered = jest.fn();
  const ping = server.command('PING').then(answered);
  await expect(waitFor(() => answered.mock.calls.length, { timeoutMs: 200 })).rejects.toThrow('in vain');
  server.resume();
  await ping;
  expect(answered).toHaveBeenCalledWith('PONG');

  server.pause();
  await server.stop();
  expect(() => process.kill(server.pid, 0)).toThrow('ESRCH');
  await expect(server.restart()).rejects.toThrow('stopped server');
});

test('a real client gets in with the URL and the certificate, whatever the password holds', async () => {
  await using server = await startRedis({ password: '--p@ss "wörd"/#', tls: true });
  const client = new Redis(server.url, { tls: { ca: server.tlsCa } });
  await client.set('key', 'secure').finally(() => client.disconnect());
  expect(server.url).toMatch(/^rediss:/);
  expect(await server.command('GET', 'key')).toBe('secure');
  expect(await server.command('ACL', 'LIST')).toEqual([expect.not.stringContaining('nopass')]);
});

test('a bad argument is reported in the words of the server', async () => {
  await expect(startRedis({ args: ['--no-such-option', '1'] })).rejects.toThrow(
    /did not start[^]*no-such-option/,
  );
});

test('waitFor quotes the last error, and keeps its deadline when the condition hangs', async () => {
  const failing = () => Promise.reject(new Error('still broken'));
  await expect(waitFor(failing, { timeoutMs: 50, message: 'a fix' })).rejects.toThrow(
    /a fix[^]*still broken/,
  );
  await expect(waitFor(() => new Promise(() => {}), { timeoutMs: 50 })).rejects.toThrow('Waited 50 ms');
});
