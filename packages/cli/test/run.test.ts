import { execFileSync, spawnSync } from 'node:child_process';
import { startProxy, waitFor } from '@redlatch/testing';
import { openSite, useSite, type Site } from './fixture';
import { MAIN, PATIENT, startProcess } from './processes';

const t = useSite();
const onLinux = (declare: jest.It) => (process.platform === 'linux' ? declare : test.skip);
const shOn = (site: Site, script: string, ...options: string[]) =>
  site.cli('run', 'job', ...options, '--', 'sh', '-c', script);
const sh = (script: string, ...options: string[]) => shOn(t, script, ...options);
const isLocked = () => t.locks.getLock('job').isLocked();
const waiters = (count: number) =>
  waitFor(async () => (await t.locks.inspect('job')).waiterCount === count, PATIENT);

function alive(pids: string[]) {
  const states = spawnSync('ps', ['-o', 'stat=', '-p', pids.join()], { encoding: 'utf8' });
  if (states.error) throw states.error;
  return states.stdout.split('\n').filter((state) => /^\s*[^Z\s]/.test(state)).length;
}

/** A command and a child that both ignore SIGTERM. */
async function stubborn(site: Site, ...options: string[]) {
  const cli = shOn(site, 'trap "" TERM; sleep 50 & echo $$ $!; wait', ...options);
  const pids = (await cli.prints(/(\d+) (\d+)/)).slice(1);
  expect(alive(pids)).toBe(2);
  return { cli, pids };
}

test('passes on the arguments as typed, the streams and the exit code', async () => {
  const words = ['$HOME; echo *', '', '--json', '--', 'a b'];
  const script = 'printf "[%s]" "$@"; cat; echo oops >&2; exit 7';
  const cli = t.cli('run', 'job', '--', 'sh', '-c', script, 'sh', ...words);
  cli.child.stdin.end('input');
  expect(await cli.done).toEqual({
    code: 7,
    stdout: '[$HOME; echo *][][--json][--][a b]input',
    stderr: 'oops\n',
  });
  expect(await isLocked()).toBe(false);
});

test('--fair waiters run in the order of their arrival', async () => {
  const hold = await t.locks.getFairLock('job').lock();
  const runs = [];
  for (const position of [1, 2, 3]) {
    runs.push(sh('echo $REDLATCH_FENCING_TOKEN', '--fair', '--wait', 'forever').done);
    await waiters(position);
  }
  expect((await t.locks.inspect('job')).waiters.map(({ kind }) => kind)).toEqual(['fair', 'fair', 'fair']);
  await hold.unlock();
  const [first, second, third] = (await Promise.all(runs)).map(({ stdout }) => Number(stdout));
  expect(first).toBeGreaterThan(hold.fencingToken);
  expect(second).toBeGreaterThan(first);
  expect(third).toBeGreaterThan(second);
});

test('--min-hold outlasts the command and the CLI', async () => {
  expect((await sh('true', '--min-hold', '1m').done).code).toBe(0);
  expect((await sh('true').done).code).toBe(75);
});

test('a name that is in use as a semaphore is a conflict', async () => {
  await t.locks.getSemaphore('job', { permits: 2 }).lock();
  expect(await sh('echo ran').done).toMatchObject({ code: 65, stdout: '' });
});

test.each([
  ['echo hello', 127],
  [__filename, 126],
])('a command that cannot start (%#) frees the lock', async (command, code) => {
  expect(await t.cli('run', 'job', '--', command).done).toMatchObject({
    code,
    stderr: expect.stringContaining(command),
  });
  expect(await isLocked()).toBe(false);
});

test.each(['INT', 'TERM', 'HUP', 'USR1'])(
  'passes on SIG%s and holds on while it is handled',
  async (name) => {
    const cli = sh(`trap 'echo got; read line; exit 9' ${name}; echo up; while :; do sleep 0.1; done`);
    await cli.prints(/up/);
    cli.child.kill(`SIG${name}` as NodeJS.Signals);
    await cli.prints(/got/);
    expect(await isLocked()).toBe(true);
    cli.child.stdin.end('\n');
    expect((await cli.done).code).toBe(9);
    expect(await isLocked()).toBe(false);
  },
);

test('a command that a signal ends gives 128 plus its number', async () => {
  expect((await sh('kill -9 $$').done).code).toBe(137);
});

test('a signal ends the wait and leaves the queue', async () => {
  await t.locks.getLock('job').lock();
  const cli = sh('echo ran', '--wait', '1h');
  await waiters(1);
  cli.child.kill('SIGINT');
  expect(await cli.done).toEqual({ code: 130, stdout: '', stderr: '' });
  expect((await t.locks.inspect('job')).waiterCount).toBe(0);
});

test('children that the command leaves behind do not outlive the lock', async () => {
  const { code, stdout } = await sh('trap "" TERM; sleep 50 >/dev/null 2>&1 & echo $!', '--grace', '0.1s')
    .done;
  expect(stdout).toMatch(/^\d+\n$/);
  expect({ code, alive: alive([stdout.trim()]) }).toEqual({ code: 0, alive: 0 });
});

// These leases are as short as they can be while a stall of 2 s stops no command.
describe('as time passes', () => {
  test.concurrent('a busy lock runs nothing and names its holder', async () => {
    await using t = await openSite();
    await t.locks.getLock('job').lock({ label: 'migration' });
    const busy = { code: 75, stdout: '', stderr: expect.stringContaining('migration') };
    expect(await shOn(t, 'echo ran').done).toEqual(busy);
    expect(await shOn(t, 'echo ran', '--wait', '2.5s').done).toEqual(busy);
    expect(await shOn(t, 'echo ran', '--busy-exit-code', '0').done).toEqual({
      code: 0,
      stdout: '',
      stderr: '',
    });
  });

  test.concurrent('holds the lock over several leases, with its token in the environment', async () => {
    await using t = await openSite();
    const cli = shOn(
      t,
      'sleep 8.5; echo $REDLATCH_NAME $REDLATCH_FENCING_TOKEN; read line',
      '--watchdog',
      '4s',
      '--grace',
      '0.1s',
    );
    const [, token] = await cli.prints(/^job (\d+)\n/);
    expect((await t.locks.inspect('job')).holders).toMatchObject([
      { fencingToken: Number(token), pid: cli.child.pid, label: 'sh' },
    ]);
    cli.child.stdin.end('\n');
    expect((await cli.done).code).toBe(0);
  });

  test.concurrent('a forced unlock asks the command to stop', async () => {
    await using t = await openSite();
    const cli = shOn(
      t,
      'trap "echo tidied; exit 0" TERM; echo up; sleep 50 & wait',
      '--watchdog',
      '9s',
      '--grace',
      '2.5s',
    );
    await cli.prints(/up/);
    await t.locks.forceUnlock('job');
    expect(await cli.done).toEqual({
      code: 76,
      stdout: 'up\ntidied\n',
      stderr: expect.stringContaining('"job"'),
    });
  });

  onLinux(test.concurrent)('a loss kills children that moved to another group or session', async () => {
    await using t = await openSite();
    const inner = `sh -c 'trap "" TERM; echo $$; exec sleep 50 >/dev/null 2>&1'`;
    const cli = shOn(t, `timeout 50 ${inner} & setsid ${inner} & wait`, '--watchdog', '5s');
    const pids = (await cli.prints(/(\d+)\n(\d+)\n/)).slice(1);
    expect(alive(pids)).toBe(2);
    await t.locks.forceUnlock('job');
    expect((await cli.done).code).toBe(76);
    expect(alive(pids)).toBe(0);
  });

  /** The command and its child must be dead before a rival gets the lock. */
  const expectDeadOnTakeover = (t: Site, pids: string[]) =>
    expect(t.locks.getLock('job').withLock(() => alive(pids), { waitMs: 30_000 })).resolves.toBe(0);

  test.concurrent('nothing outlives the lock when Redis falls silent', async () => {
    await using t = await openSite();
    const proxy = await startProxy(t.server);
    try {
      const { cli, pids } = await stubborn(t, '--url', proxy.url, '--watchdog', '5s');
      proxy.swallow();
      await expectDeadOnTakeover(t, pids);
      expect((await cli.done).code).toBe(76);
    } finally {
      await proxy.stop();
    }
  });

  test.concurrent('nothing outlives the lock when the CLI is killed', async () => {
    await using t = await openSite();
    const { cli, pids } = await stubborn(t, '--watchdog', '5s');
    cli.child.kill('SIGKILL');
    await expectDeadOnTakeover(t, pids);
  });

  test.concurrent('nothing outlives the lock when the CLI is frozen', async () => {
    await using t = await openSite();
    const { cli, pids } = await stubborn(t, '--watchdog', '5s');
    cli.child.kill('SIGSTOP');
    await expectDeadOnTakeover(t, pids);
    cli.child.kill('SIGCONT');
    expect((await cli.done).code).toBe(76);
  });

  test.concurrent('nothing outlives the lock when the supervisor is killed', async () => {
    await using t = await openSite();
    const { cli, pids } = await stubborn(t);
    process.kill(Number(execFileSync('ps', ['-o', 'ppid=', '-p', pids[0]])), 'SIGKILL');
    await expectDeadOnTakeover(t, pids);
    expect((await cli.done).code).toBe(70);
  });
});

onLinux(test)('on a terminal, the command reads input and gets Ctrl-C but not Ctrl-Z', async () => {
  const job = `test -t 0 && echo terminal; read a; echo "read $a"; read b; echo "read $b"; sleep 50`;
  const terminal = startProcess(
    'script',
    ['-qec', 'exec "$NODE" "$MAIN" run job -- sh -c "$JOB"', '/dev/null'],
    {
      REDIS_URL: t.server.url,
      SHELL: '/bin/sh',
      NODE: process.execPath,
      MAIN,
      JOB: job,
    },
  );
  await terminal.prints(/terminal/);
  terminal.child.stdin.write('one\n');
  await terminal.prints(/read one/);
  terminal.child.stdin.write('\x1atwo\n');
  await terminal.prints(/read two/);
  terminal.child.stdin.write('\x03');
  expect((await terminal.done).code).toBe(130);
  expect(await isLocked()).toBe(false);
});
