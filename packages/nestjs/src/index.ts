export { currentHold, Locked, type LockedOptions } from './locked.js';
export { InjectLockClient, LOCK_CLIENT, RedlatchModule, type RedlatchModuleOptions } from './module.js';
