import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter, once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { queue as asyncQueue } from 'async';
import DataLoader from 'dataloader';
import fastq from 'fastq';
import PQueue from 'p-queue';
import { Pool } from 'pg';
import { LockDeadlockError, LockTimeoutError, type Lock } from 'redlatch';
import { contract } from '../contract/kinds.js';
import {
  expectRising,
  failureOf,
  gate,
  scenario,
  section,
  settlesWithin,
  simulated,
  waitFor,
  type Scope,
} from '../support/index.js';

type Job = () => Promise<unknown>;

const context = new AsyncLocalStorage<string>();
const emitWarning = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});

function selfWaitWarnings(name: string): string[] {
  return (emitWarning.mock.calls as unknown as [string, { code?: string }?][])
    .filter(([message, options]) => options?.code === 'REDLATCH_SELF_WAIT' && message.includes(name))
    .map(([message]) => message);
}

afterEach(() => emitWarning.mockClear());

/** As much of a PostgreSQL client as the pool uses. */
class PooledClient extends EventEmitter {
  _queryable = true;
  connect = (done: () => void) => setImmediate(done);
  end = (done: () => void) => setImmediate(done);
}

async function listen(scope: Scope, onSocket: (socket: Socket) => void): Promise<Server> {
  const server = createServer((socket) => {
    scope.defer(() => socket.destroy());
    onSocket(socket.on('error', () => {}));
  });
  scope.defer(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

function dial(scope: Scope, server: Server): Socket {
  const socket = connect((server.address() as AddressInfo).port, '127.0.0.1');
  scope.defer(() => socket.destroy());
  return socket.on('error', () => {});
}

/** A caller that the holder does not await. It records what it saw, and the holder records when it left. */
function stranger(lock: Lock) {
  const [asked, entered, ended] = [gate(), gate(), gate()];
  const order: string[] = [];
  const tokens: number[] = [];
  let startedBy: string | undefined;
  return {
    async ask(): Promise<void> {
      startedBy = context.getStore();
      asked.open();
      await lock.withLock(({ fencingToken }) => {
        order.push('the stranger enters');
        tokens.push(fencingToken);
        entered.open();
      });
      ended.open();
    },
    hold: (start: () => unknown) =>
      context.run('the holder', () =>
        lock.withLock(async ({ fencingToken }) => {
          tokens.push(fencingToken);
          await start();
          await asked.opened;
          await settlesWithin(entered.opened, 200);
          order.push('the holder leaves');
        }),
      ),
    async expectTurns(): Promise<void> {
      await ended.opened;
      // Without the holder's context the case would prove nothing.
      expect(startedBy).toBe('the holder');
      expect(order).toEqual(['the holder leaves', 'the stranger enters']);
      expectRising(tokens);
    },
  };
}

/** Each gives a function that submits a job. All of them run one caller's job in another's context. */
const SHARED: Record<string, (scope: Scope) => (job: Job) => Promise<unknown>> = {
  fastq() {
    const queue = fastq.promise((job: Job) => job(), 1);
    return (job) => queue.push(job);
  },
  'async.queue'() {
    const queue = asyncQueue(async (job: Job) => job(), 1);
    return (job) => queue.pushAsync(job);
  },
  'p-queue'() {
    const queue = new PQueue({ concurrency: 1 });
    return (job) => queue.add(job);
  },
  DataLoader() {
    const loader = new DataLoader(async (jobs: readonly Job[]) => jobs.map((job) => job()));
    return (job) => loader.load(job);
  },
  'pg pool'(scope) {
    const pool = new Pool({ max: 1, Client: PooledClient as never });
    scope.defer(() => pool.end());
    return (job) =>
      new Promise((resolve, reject) => {
        pool.connect((error, _client, release) => {
          if (error) return reject(error);
          job().finally(release).then(resolve, reject);
        });
      });
  },
};

for (const [library, create] of Object.entries(SHARED)) {
  scenario(`a holder and an unrelated request that share a ${library} take turns`, async (scope) => {
    const request = stranger((await scope.client()).getLock(scope.name));
    const submit = create(scope);
    const [first, second] = [gate(), gate()];
    const holding = request.hold(() => {
      first.open();
      return submit(() => second.opened);
    });
    await first.opened;
    const queued = submit(request.ask);
    second.open();
    await Promise.all([holding, queued]);
    await request.expectTurns();
  });
}

const UNAWAITED: Record<string, (job: Job, scope: Scope) => unknown> = {
  'an un-awaited call': (job) => void job(),
  'an un-awaited chain': (job) => void Promise.resolve().then(job),
  'an async listener': (job) => new EventEmitter().on('order', job).emit('order'),
  'a timer': (job) => setTimeout(job, 1),
  'an immediate': (job) => setImmediate(job),
  'a tick': (job) => process.nextTick(job),
  'a fastq worker': (job) => void fastq.promise(job, 1).push(undefined),
  'a p-queue worker': (job) => void new PQueue().add(job),
  'a server': async (job, scope) => void dial(scope, await listen(scope, job)),
};

for (const [what, start] of Object.entries(UNAWAITED)) {
  scenario(`${what} started under a lock waits for it`, async (scope) => {
    const request = stranger((await scope.client()).getLock(scope.name));
    await request.hold(() => start(request.ask, scope));
    await request.expectTurns();
  });
}

scenario('a call that only the holder of another name awaits is a stranger', async (scope) => {
  const locks = await scope.client();
  const request = stranger(locks.getLock(scope.name));
  let other!: Promise<void>;
  await request.hold(() => void (other = locks.getLock('other').withLock(async () => await request.ask())));
  await other;
  await request.expectTurns();
});

scenario('a call that lost a race is no longer awaited', async (scope) => {
  const request = stranger((await scope.client()).getLock(scope.name));
  const over = gate();
  const slow = async () => {
    await over.opened;
    await request.ask();
  };
  await request.hold(async () => {
    await Promise.race([slow(), Promise.resolve()]);
    over.open();
  });
  await request.expectTurns();
});

contract(
  'an un-awaited attempt under a hold finds it busy',
  async (trial) => {
    const lock = await trial.lock();
    const tried = gate();
    let got: unknown;
    await lock.withLock(async () => {
      void lock.tryLock().then((hold) => ((got = hold), tried.open()));
      await tried.opened;
    });
    expect(got).toBeNull();
  },
  { needs: ['exclusive'] },
);

scenario('an un-awaited writer under a read hold waits, and gets no upgrade error', async (scope) => {
  const lock = (await scope.client()).getReadWriteLock(scope.name);
  let writing!: Promise<string>;
  await lock.readLock().withLock(async () => {
    writing = lock.writeLock().withLock(() => 'written');
    expect(await settlesWithin(writing, 200)).toBe(false);
  });
  expect(await writing).toBe('written');
});

scenario('callbacks of a socket opened in an asOwner that has ended enter one at a time', async (scope) => {
  const locks = await scope.client();
  const critical = section();
  const turns: Promise<void>[] = [];
  const turn = async () => {
    const hold = await locks.getLock(scope.name).lock();
    // The others arrive while the first holds.
    if (turns.length === 1) socket.write('2345');
    await waitFor(() => turns.length === 5);
    await critical.enter();
    await hold.unlock();
  };
  const server = await listen(scope, (socket) => socket.pipe(socket));
  const socket = await locks.asOwner(async () =>
    dial(scope, server).on('data', (bytes) => bytes.forEach(() => turns.push(turn()))),
  );
  socket.write('1');
  await waitFor(() => turns.length === 5);
  await Promise.all(turns);
  expect(critical).toMatchObject({ entries: 5, peak: 1 });
});

scenario('a call that a running asOwner does not await is not that owner', async (scope) => {
  const locks = await scope.client();
  const lock = locks.getLock(scope.name);
  await locks.asOwner(async () => {
    const hold = await lock.lock();
    const tried = gate();
    let got: unknown;
    void lock.tryLock().then((hold) => ((got = hold), tried.open()));
    await tried.opened;
    expect(got).toBeNull();
    await hold.unlock();
  });
});

scenario('detached() gives its function’s value, outside every hold and owner', async (scope) => {
  const locks = await scope.client();
  const lock = locks.getLock(scope.name);
  expect(locks.detached(() => 7)).toBe(7);
  await lock.withLock(async () => {
    expect(await locks.detached(() => lock.tryLock())).toBeNull();
  });
  await locks.asOwner(async () => {
    await lock.lock();
    expect(await locks.detached(() => lock.tryLock())).toBeNull();
    await lock.unlock();
  });
});

simulated('strangers under a running hold warn once a client, naming hold.reenter', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  await lock.withLock(async () => {
    const wait = (waitMs: number) => failureOf(new PQueue().add(() => lock.lock({ waitMs })));
    await wait(100);
    expect(selfWaitWarnings(scope.name)).toEqual([]);
    const errors = await Promise.all([wait(1500), wait(2500)]);
    expect(errors).toEqual([expect.any(LockTimeoutError), expect.any(LockTimeoutError)]);
  });
  expect(selfWaitWarnings(scope.name)).toEqual([expect.stringContaining('hold.reenter')]);
});

simulated('with no waitMs, a stranger under a hold that goes on gets LockDeadlockError', async (scope) => {
  const lock = (await scope.client({ watchdogMs: 2000 })).getLock(scope.name);
  await lock.withLock(async (hold) => {
    const failure = failureOf(new PQueue().add(() => lock.withLock(() => {})));
    expect(await settlesWithin(failure, 1500)).toBe(false);
    expect(await failure).toBeInstanceOf(LockDeadlockError);
    expect((await failure).message).toContain('hold.reenter');
    expect(hold.signal.aborted).toBe(false);
  });
  expect(await lock.isLocked()).toBe(false);
});

simulated('a stranger with a waitMs may wait for longer than watchdogMs', async (scope) => {
  const lock = (await scope.client({ watchdogMs: 1500 })).getLock(scope.name);
  let waiting!: Promise<string>;
  await lock.withLock(async () => {
    waiting = lock.withLock(() => 'entered', { waitMs: 30_000 });
    expect(await settlesWithin(waiting, 2200)).toBe(false);
  });
  expect(await waiting).toBe('entered');
});

simulated('a stranger whose enclosing hold has ended waits for others without limit', async (scope) => {
  const locks = await scope.client({ watchdogMs: 1500 });
  const lock = locks.getFairLock(scope.name);
  let next!: ReturnType<Lock['lock']>;
  let waiting!: Promise<string>;
  const rival = (await scope.client()).getFairLock(scope.name);
  await lock.withLock(async () => {
    next = rival.lock();
    await waitFor(async () => (await lock.inspect()).waiterCount === 1);
    waiting = lock.withLock(() => 'entered');
  });
  const hold = await next;
  expect(await settlesWithin(waiting, 2200)).toBe(false);
  await hold.unlock();
  expect(await waiting).toBe('entered');
});

simulated('a detached call waits for the hold with no warning and no limit', async (scope) => {
  const locks = await scope.client({ watchdogMs: 1500 });
  const lock = locks.getLock(scope.name);
  let waiting!: Promise<string>;
  await lock.withLock(async () => {
    waiting = locks.detached(() => lock.withLock(() => 'entered'));
    expect(await settlesWithin(waiting, 2200)).toBe(false);
  });
  expect(await waiting).toBe('entered');
  expect(selfWaitWarnings(scope.name)).toEqual([]);
});
