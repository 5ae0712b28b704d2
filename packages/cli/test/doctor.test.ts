import { startProxy, startReplicated } from '@redlatch/testing';
import { useSite } from './fixture';
import { MAIN, startNode } from './processes';

const t = useSite();

async function findingsOf(result: Promise<{ code: number; stdout: string }>) {
  const { code, stdout } = await result;
  return { code, ...Object.fromEntries(JSON.parse(stdout).map((finding) => [finding.check, finding])) };
}
const doctor = (...options: string[]) => findingsOf(t.ask('doctor', '--json', ...options));
const ok = { status: 'ok' };
const advises = (status: string, fix: string) => ({ status, fix: expect.stringContaining(fix) });

test('a default server passes, with advice on persistence, and is left without a lock', async () => {
  expect(await doctor()).toMatchObject({
    code: 0,
    eviction: ok,
    persistence: advises('warn', 'appendonly yes'),
    replicas: ok,
    clock: ok,
    'acl-scan': ok,
    'acl-channels': ok,
    'acl-locks': ok,
  });
  expect(await t.locks.list()).toEqual([]);
  expect((await t.ask('doctor')).stdout).toMatch(/warn .* persistence .*\n +Fix: Set appendonly/);
});

test('eviction, persistence and replicas are read from the server', async () => {
  const { primary, replicas, stop } = await startReplicated({ replicas: 1 });
  try {
    await primary.command('CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru');
    await primary.command('CONFIG', 'SET', 'maxmemory', '100mb');
    await primary.command('CONFIG', 'SET', 'appendonly', 'yes');
    expect(await doctor('--url', primary.url)).toMatchObject({
      code: 1,
      eviction: advises('fail', 'noeviction'),
      persistence: ok,
      replicas: { status: 'ok', detail: '1 connected' },
    });
    expect(await doctor('--url', replicas[0].url)).toMatchObject({
      code: 1,
      replicas: advises('fail', 'primary'),
    });
  } finally {
    await stop();
  }
});

test('latency is told apart from clock skew', async () => {
  const proxy = await startProxy(t.server);
  proxy.delay(30);
  const slow = await doctor('--url', proxy.url).finally(() => proxy.stop());
  expect(slow).toMatchObject({ latency: advises('warn', 'nearer'), clock: ok });

  const fastClock = 'data:text/javascript,const now = Date.now; Date.now = () => now() + 60000';
  const skewed = startNode(['--import', fastClock, MAIN, 'doctor', '--json', '--url', t.server.url]);
  expect(await findingsOf(skewed.done)).toMatchObject({ clock: advises('warn', 'NTP') });
});

test.each(['ioredis', 'node-redis'])(
  'granting the rights that it asks for cures a user (%s)',
  async (client) => {
    const setUser = (...rules: string[]) => t.server.command('ACL', 'SETUSER', 'app', ...rules);
    await setUser('reset', 'resetchannels', 'on', '>sesame', '+@connection');
    const options = ['--client', client, '--url', `redis://app:sesame@${t.server.host}:${t.server.port}`];
    const before = await doctor(...options);
    expect(before).toMatchObject({
      code: 1,
      'acl-scan': advises('warn', '+scan'),
      'acl-channels': advises('warn', '&redlatch:*'),
      'acl-locks': advises('fail', '~redlatch:*'),
    });
    expect(JSON.stringify(before)).not.toContain('sesame');

    const advice = ['acl-scan', 'acl-channels', 'acl-locks'].map((check) => before[check].fix).join(' ');
    await setUser(...advice.match(/[+&~][\w@:*]+/g)!);
    expect(await doctor(...options)).toMatchObject({
      code: 0,
      'acl-scan': ok,
      'acl-channels': ok,
      'acl-locks': ok,
    });
  },
);
