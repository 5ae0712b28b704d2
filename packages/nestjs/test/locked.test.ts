import { once } from 'node:events';
import { Controller, HttpCode, Injectable, Param, Post, Scope, SetMetadata } from '@nestjs/common';
import { currentHold, InjectLockClient, LOCK_CLIENT, Locked } from '@redlatch/nestjs';
import { waitFor } from '@redlatch/testing';
import {
  LockConfigError,
  LockLostError,
  LockNotHeldError,
  LockTimeoutError,
  type LockClient,
} from 'redlatch';
import { gate, useApplications } from './application';

const t = useApplications();

async function serviceOf<T>(Service: new (...args: any[]) => T, options = {}) {
  const app = await t.start({ providers: [Service] }, [t.forRoot(options)]);
  return { service: app.get(Service), locks: app.get<LockClient>(LOCK_CLIENT) };
}

test.each([
  ['singleton', Scope.DEFAULT],
  ['request-scoped', Scope.REQUEST],
])('parallel requests to two replicas of a %s controller lose no update', async (_, scope) => {
  async function increment(id: string) {
    const count = Number(await t.server.command('GET', id)) + 1;
    await t.server.command('SET', id, String(count));
    return { count, token: currentHold().fencingToken };
  }
  @Controller({ scope })
  class Orders {
    @Post('inner/:id')
    @HttpCode(202)
    @Locked((id: string) => `order:${id}`)
    inner(@Param('id') id: string) {
      return increment(id);
    }

    @Locked((id: string) => `order:${id}`)
    @Post('outer/:id')
    @HttpCode(202)
    outer(@Param('id') id: string) {
      return increment(id);
    }
  }
  const urls = [];
  for (const replica of [0, 1]) urls[replica] = await (await t.start({ controllers: [Orders] })).getUrl();

  const replies = await Promise.all(
    Array.from({ length: 40 }, async (_, i) => {
      const response = await fetch(`${urls[i % 2]}/${i % 4 < 2 ? 'inner' : 'outer'}/7`, { method: 'POST' });
      expect(response.status).toBe(202);
      return (await response.json()) as { count: number; token: number };
    }),
  );
  const counts = replies.sort((a, b) => a.token - b.token).map(({ count }) => count);
  expect(counts).toEqual(Array.from({ length: 40 }, (_, i) => i + 1));
});

test('different arguments do not block each other, and each call has its own hold', async () => {
  const { open, opened } = gate();
  let inside = 0;
  @Injectable()
  class Orders {
    @Locked((id: number) => `order:${id}`)
    async pay(id: number) {
      if (++inside === 2) open();
      await opened;
      return [id, currentHold().name];
    }
  }
  const { service } = await serviceOf(Orders);
  expect(await Promise.all([service.pay(1), service.pay(2)])).toEqual([
    [1, 'order:1'],
    [2, 'order:2'],
  ]);
  expect(currentHold).toThrow(LockNotHeldError);
});

test.each<[string, any, any, object[]]>([
  ['the default name', undefined, {}, [{ name: 'Service.held', holders: [{ label: 'Service.held' }] }]],
  ['several names', ['a', 'b'], {}, [{ name: 'a' }, { name: 'b' }]],
  ['a fair lock', 'a', { using: (locks, name) => locks.getFairLock(name) }, [{ kind: 'fair' }]],
  [
    'a read lock',
    'a',
    { using: (locks, name) => locks.getReadWriteLock(name).readLock() },
    [{ kind: 'read' }],
  ],
  [
    'a semaphore',
    'a',
    { using: (locks, name) => locks.getSemaphore(name, { permits: 5 }), permits: 2 },
    [{ kind: 'semaphore', holders: [{ permits: 2 }] }],
  ],
  [
    'a stripe',
    7,
    { using: (locks, key) => locks.getStripedLock('a', { stripes: 4 }).for(key) },
    [{ kind: 'striped' }, { name: expect.stringMatching(/^a#[0-3]$/) }],
  ],
])('locks with %s', async (_, name, options, expected) => {
  @Injectable()
  class Service {
    constructor(@InjectLockClient() private readonly locks: LockClient) {}

    @Locked(name, options)
    held() {
      return this.locks.list();
    }
  }
  const { service, locks } = await serviceOf(Service);
  expect(await service.held()).toMatchObject(expected);
  expect(await locks.list()).toEqual([]);
});

test('keeps metadata from above and below, the name and the length', () => {
  class Service {
    @SetMetadata('above', 1)
    @Locked()
    @SetMetadata('below', 2)
    async work(a: string, b: string) {
      return a + b;
    }
  }
  const { work } = Service.prototype;
  expect([Reflect.getMetadata('above', work), Reflect.getMetadata('below', work)]).toEqual([1, 2]);
  expect([work.name, work.length]).toEqual(['work', 2]);
});

test('an inherited method re-enters, and its error comes through', async () => {
  class Base {
    @Locked('a')
    async inner() {
      throw new RangeError('from the method');
    }
  }
  @Injectable()
  class Service extends Base {
    @Locked('a', { waitMs: 0 })
    outer() {
      return this.inner();
    }
  }
  const { service, locks } = await serviceOf(Service);
  await expect(service.outer()).rejects.toThrow('from the method');
  expect(await locks.list()).toEqual([]);
});

test("a loss aborts the hold's signal and rejects the call", async () => {
  @Injectable()
  class Service {
    @Locked('a')
    async work() {
      await once(currentHold().signal, 'abort');
    }
  }
  const { service, locks } = await serviceOf(Service, { watchdogMs: 4500 });
  const rejected = expect(service.work()).rejects.toThrow(LockLostError);
  await waitFor(() => locks.forceUnlock('a'));
  await rejected;
});

test("ifBusy: 'skip' skips only for its own lock", async () => {
  @Injectable()
  class Service {
    @Locked((name: string) => name, { ifBusy: 'skip' })
    skipping(name: string) {
      return this.strict(name);
    }

    @Locked('busy', { waitMs: 0 })
    async strict(name: string) {
      return name;
    }
  }
  const { service, locks } = await serviceOf(Service);
  await locks.getLock('busy').lock();
  expect(await service.skipping('busy')).toBeUndefined();
  await expect(service.skipping('free')).rejects.toThrow(LockTimeoutError);
});

test('never runs a method unlocked', async () => {
  const body = jest.fn();
  @Injectable()
  class Service {
    @Locked((id: string) => id)
    async work(id?: string) {
      body(id);
    }
  }
  await expect(new Service().work('a')).rejects.toThrow(/Service.work has no lock client/);
  await expect((await serviceOf(Service)).service.work()).rejects.toThrow(LockConfigError);
  await expect(t.start({ providers: [Service] }, [])).rejects.toThrow(/resolve dependencies of the Service/);
  expect(body).not.toHaveBeenCalled();
});
