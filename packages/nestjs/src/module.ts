import { ConfigurableModuleBuilder, Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import {
  createLockClient,
  createRedlockClient,
  type LockClientOptions,
  type RedlockClient,
  type RedlockClientOptions,
} from 'redlatch';

export type RedlatchModuleOptions = (LockClientOptions | RedlockClientOptions) & {
  /** Runs on shutdown once the locks are released: the place to close the Redis client. */
  afterClose?: () => unknown;
};

/** The injection token of the `LockClient`, or of the `RedlockClient` if the options have `nodes`. */
export const LOCK_CLIENT = Symbol('LOCK_CLIENT');

export function InjectLockClient(): PropertyDecorator & ParameterDecorator {
  return Inject(LOCK_CLIENT);
}

// Global, because @Locked() needs the client in whichever module its class lives.
const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<RedlatchModuleOptions>()
    .setClassMethodName('forRoot')
    .setExtras({}, (definition) => ({ ...definition, global: true }))
    .build();

function createClient(moduleOptions: RedlatchModuleOptions): RedlockClient {
  const options = { ...moduleOptions };
  delete options.afterClose;
  return 'nodes' in options ? createRedlockClient(options) : createLockClient(options);
}

/** Import it once, with `forRoot(options)` or `forRootAsync({ inject, useFactory })`. */
@Module({
  providers: [{ provide: LOCK_CLIENT, inject: [MODULE_OPTIONS_TOKEN], useFactory: createClient }],
  exports: [LOCK_CLIENT],
})
export class RedlatchModule extends ConfigurableModuleClass implements OnApplicationShutdown {
  constructor(
    @InjectLockClient() private readonly locks: RedlockClient,
    @Inject(MODULE_OPTIONS_TOKEN) private readonly options: RedlatchModuleOptions,
  ) {
    super();
  }

  /** The last hook, so that requests and jobs that are draining can still take locks. */
  async onApplicationShutdown(): Promise<void> {
    await this.locks.close();
    await this.options.afterClose?.();
  }
}
