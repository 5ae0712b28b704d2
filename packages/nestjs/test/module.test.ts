import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { ioredisAdapter } from '@redlatch/ioredis';
import { currentHold, LOCK_CLIENT, Locked, RedlatchModule } from '@redlatch/nestjs';
import { startRedis, waitFor } from '@redlatch/testing';
import type { Job, Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { LockClosedError, type LockClient } from 'redlatch';
import { gate, useApplications } from './application';

const t = useApplications();

test('forRootAsync builds a Redlock client from injected providers', async () => {
  const servers = [t.server, await startRedis(), await startRedis()];
  @Module({ providers: [{ provide: 'urls', useValue: servers.map(({ url }) => url) }], exports: ['urls'] })
  class ConfigModule {}
  const redlatch = RedlatchModule.forRootAsync({
    imports: [ConfigModule],
    inject: ['urls'],
    useFactory: async (urls: string[]) => {
      const clients = urls.map((url) => new Redis(url));
      const afterClose = () => clients.forEach((client) => client.disconnect());
      return { nodes: clients.map((client) => ioredisAdapter(client)), prefix: 'shop', afterClose };
    },
  });
  const app = await t.start({}, [redlatch]);
  try {
    await app.get<LockClient>(LOCK_CLIENT).getLock('a').lock();
    const keys = await Promise.all(servers.map((server) => server.command('KEYS', 'shop:*:a')));
    expect(keys.flat().length).toBeGreaterThanOrEqual(2);
  } finally {
    await app.close();
    await Promise.all(servers.slice(1).map((server) => server.stop()));
  }
});

test('shutdown lets a request finish, releases the other holds and closes the client', async () => {
  const { open, opened } = gate();
  @Controller()
  class Slow {
    @Get()
    @Locked('slow')
    async get() {
      await opened;
      return this.next();
    }

    @Locked('next')
    async next() {
      return 'finished';
    }

    beforeApplicationShutdown() {
      setImmediate(open);
    }
  }
  const app = await t.start({ controllers: [Slow] });
  const locks = app.get<LockClient>(LOCK_CLIENT);
  const forgotten = await locks.getLock('forgotten').lock();
  const reply = fetch(await app.getUrl()).then((response) => response.text());
  await waitFor(() => locks.getLock('slow').isLocked());

  await app.close();
  expect(await reply).toBe('finished');
  expect(forgotten.signal.aborted).toBe(true);
  expect(await t.server.command('KEYS', '*:forgotten')).toEqual([]);
  await expect(locks.getLock('a').lock()).rejects.toThrow(LockClosedError);
});

test('a scheduled job runs on one of three replicas, in either order of decorators', async () => {
  const runs = [];
  const once = { ifBusy: 'skip', minHoldMs: 60_000 } as const;
  @Injectable()
  class Reports {
    @Cron('* * * * * *')
    @Locked('inner', once)
    async inner() {
      runs.push('inner');
    }

    @Locked('outer', once)
    @Cron('* * * * * *')
    async outer() {
      runs.push('outer');
    }
  }
  const skips = new Set();
  for (const replica of [1, 2, 3]) {
    const app = await t.start({ providers: [Reports] }, [t.forRoot(), ScheduleModule.forRoot()]);
    app.get<LockClient>(LOCK_CLIENT).on('timedOut', ({ name }) => skips.add(`${name} ${replica}`));
  }
  await waitFor(() => skips.size === 6, { timeoutMs: 30_000 });
  expect(runs.sort()).toEqual(['inner', 'outer']);
});

test('queue workers take turns on an account, and drain on shutdown', async () => {
  const { open, opened } = gate();
  const log = [];
  @Processor('payments', { concurrency: 4 })
  class Payments extends WorkerHost {
    @Locked((job: Job) => `account:${job.data.account}`)
    async process() {
      log.push('in');
      await opened;
      await t.server.command('PING');
      log.push(currentHold().signal.aborted ? 'aborted' : 'out');
    }

    beforeApplicationShutdown() {
      setImmediate(open);
    }
  }
  const start = () =>
    t.start({ imports: [BullModule.registerQueue({ name: 'payments' })], providers: [Payments] }, [
      t.forRoot(),
      BullModule.forRoot({ connection: { host: t.server.host, port: t.server.port } }),
    ]);
  const apps = [await start(), await start()];
  const queue = apps[0].get<Queue>(getQueueToken('payments'));
  await queue.addBulk(Array.from({ length: 8 }, () => ({ name: 'pay', data: { account: 1 } })));
  await waitFor(async () => log.length > 0 && (await queue.getActiveCount()) === 8, { timeoutMs: 30_000 });

  await Promise.all(apps.map((app) => app.close()));
  expect(log).toEqual(Array(8).fill(['in', 'out']).flat());
  expect(await t.server.command('ZCARD', 'bull:payments:completed')).toBe(8);
});
