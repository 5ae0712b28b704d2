import { AsyncLocalStorage } from 'node:async_hooks';
import {
  LockConfigError,
  LockNotHeldError,
  LockTimeoutError,
  type Hold,
  type Lock,
  type LockClient,
  type SemaphoreLockOptions,
  type UnfencedHold,
} from 'redlatch';
import { InjectLockClient } from './module.js';

export interface LockedOptions<Name = string> extends SemaphoreLockOptions {
  /** Picks the kind of lock. Default: `getLock` for one name, `getMultiLock` for several. */
  using?: (locks: LockClient, name: Name) => Lock<UnfencedHold>;
  /** `skip` resolves to undefined instead of rejecting with `LockTimeoutError`, and makes `waitMs` default to 0. */
  ifBusy?: 'throw' | 'skip';
}

type AsyncMethod = (...args: never[]) => Promise<unknown>;
type AsyncMethodDecorator = <Method extends AsyncMethod>(
  prototype: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

const CLIENT = Symbol('redlatch.client');
const holds = new AsyncLocalStorage<UnfencedHold>();

/** The hold of the innermost `@Locked()` method that led to this call. */
export function currentHold(): Hold {
  const hold = holds.getStore();
  if (!hold) throw new LockNotHeldError('currentHold() was called outside a @Locked() method.');
  return hold as Hold;
}

function defaultLock(locks: LockClient, name: string | readonly string[]): Lock {
  return Array.isArray(name) ? locks.getMultiLock(name) : locks.getLock(name as string);
}

/** Decorators below ours have put their metadata on the function that we replace. */
function impersonate(wrapper: AsyncMethod, original: AsyncMethod): void {
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
}

/**
 * Runs an async method inside `withLock`.
 *
 * @param name The lock's name, or a function of the method's arguments. Default: `Class.method`.
 */
export function Locked<Name extends string | number | readonly string[] = string>(
  name?: Name | ((...args: never[]) => Name),
  options: LockedOptions<NoInfer<Name>> = {},
): AsyncMethodDecorator {
  const { using = defaultLock, ifBusy, ...lockOptions } = options;
  if (ifBusy === 'skip') lockOptions.waitMs ??= 0;

  return (prototype, key, descriptor) => {
    const method = descriptor.value;
    const methodName = `${prototype.constructor.name}.${String(key)}`;
    if (typeof method !== 'function' || typeof prototype === 'function') {
      throw new LockConfigError(`@Locked() belongs on an instance method, which ${String(key)} is not.`);
    }
    // Nest gives each instance its own application's client, so that none is kept in a global.
    InjectLockClient()(prototype, CLIENT);

    async function locked(this: { [CLIENT]?: LockClient } | undefined, ...args: never[]): Promise<unknown> {
      const locks = this?.[CLIENT];
      if (!locks) {
        throw new LockConfigError(
          `@Locked() ${methodName} has no lock client. Call it on an instance that Nest has finished ` +
            'creating from its class, not on one made by `new` or useFactory.',
        );
      }
      const lockName = typeof name === 'function' ? name.apply(this, args) : (name ?? methodName);
      const call = { entered: false };
      try {
        return await using(locks, lockName as never).withLock(
          (hold) => {
            call.entered = true;
            return holds.run(hold, () => method?.apply(this, args));
          },
          { label: methodName, ...lockOptions },
        );
      } catch (error) {
        // A timeout from inside the method is about some other lock.
        if (ifBusy === 'skip' && !call.entered && error instanceof LockTimeoutError) return undefined;
        throw error;
      }
    }

    impersonate(locked, method);
    descriptor.value = locked as typeof method;
  };
}
