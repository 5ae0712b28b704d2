import { Module, type INestApplication, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ioredisAdapter } from '@redlatch/ioredis';
import { RedlatchModule } from '@redlatch/nestjs';
import { startRedis, type RedisServer } from '@redlatch/testing';
import { Redis } from 'ioredis';

/** One server for the file, and applications that are closed after each test. */
export function useApplications() {
  const apps: INestApplication[] = [];
  const fixture = {
    server: undefined as unknown as RedisServer,

    forRoot(options = {}) {
      const redis = new Redis(fixture.server.url);
      const afterClose = () => redis.disconnect();
      return RedlatchModule.forRoot({ redis: ioredisAdapter(redis), afterClose, ...options });
    },

    /** The feature module does not import RedlatchModule itself. */
    async start(feature: ModuleMetadata, imports: ModuleMetadata['imports'] = [fixture.forRoot()]) {
      @Module(feature)
      class FeatureModule {}
      @Module({ imports: [...imports, FeatureModule] })
      class AppModule {}
      const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
      apps.push(app);
      await app.listen(0, '127.0.0.1');
      return app;
    },
  };
  beforeAll(async () => {
    fixture.server = await startRedis();
  });
  afterEach(async () => {
    await Promise.all(apps.splice(0).map((app) => app.close()));
    await fixture.server.command('FLUSHALL');
  });
  afterAll(() => fixture.server.stop());
  return fixture;
}

export function gate() {
  let open: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open: () => open(), opened };
}
