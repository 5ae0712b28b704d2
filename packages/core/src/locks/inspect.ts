import type { HolderInfo, LockInfo, WaiterInfo } from '../api.js';
import { LockConflictError } from '../errors.js';
import { KINDS, sameMode, type Target } from '../kinds.js';
import { closed, StillBusy, toLockError, unavailable, vanished } from '../leases/failures.js';
import type { Leases } from '../leases/leases.js';
import type { Lifecycle } from '../leases/lifecycle.js';
import { type Keys, matches } from '../store/keys.js';
import type { Entry, Reply, State } from '../store/replies.js';
import { toError } from '../store/runner.js';
import type { Done, Store } from '../store/store.js';

const MAX_WAITERS = 100;
const LIST_CHUNK = 1024;

/** Sends one operation, and throws unless Redis carried it out. */
export async function query(
  lifecycle: Lifecycle,
  { name }: Target,
  send: (done: Done) => void,
): Promise<Reply> {
  if (lifecycle.isClosed) throw closed(name);
  const reply = await lifecycle.request(send);
  if (reply.type === 'failed' || reply.type === 'conflict') throw toLockError(name, reply);
  return reply;
}

/** Asks Redis about locks, and removes holds that are not the caller's own. It has no state. */
export class Inspector {
  constructor(
    private readonly store: Store,
    private readonly keys: Keys,
    private readonly leases: Leases,
    private readonly lifecycle: Lifecycle,
  ) {}

  targetOf(name: string): Target {
    return { name, kind: KINDS.lock, key: this.keys.lock(name) };
  }

  /** The longest lease that is left on any of them: -1 if it has no end, -2 if nobody holds one. */
  async remainingMs(targets: readonly Target[]): Promise<number> {
    const replies = await Promise.all(
      targets.map((target) => query(this.lifecycle, target, (done) => this.store.status(target, done))),
    );
    const values = replies.map((reply) => (reply.type === 'ok' ? reply.value : -2));
    return values.includes(-1) ? -1 : values.reduce((most, value) => Math.max(most, value));
  }

  async inspect(target: Target): Promise<LockInfo> {
    const { holders, waiters, waiterCount, latchCount } = await this.#read(target);
    const local = this.leases.queueOf(target)?.describeLocal(MAX_WAITERS);
    const shown = [...waiters.map(toWaiterInfo), ...(local?.first ?? [])];
    const info = {
      name: target.name,
      kind: (holders[0] ?? shown[0])?.kind,
      holders: holders.map(toHolderInfo),
      waiters: shown.slice(0, MAX_WAITERS),
      waiterCount: waiterCount + (local?.count ?? 0),
    };
    return latchCount > 0 ? { ...info, kind: 'latch', count: latchCount } : info;
  }

  async inspectAll(name: string, targets: readonly Target[]): Promise<LockInfo> {
    const infos = await Promise.all(targets.map((target) => this.inspect(target)));
    if (infos.length === 1) return infos[0] as LockInfo;
    return {
      name,
      kind: infos.find((info) => info.kind)?.kind,
      holders: infos.flatMap((info) => info.holders),
      waiters: infos.flatMap((info) => info.waiters).slice(0, MAX_WAITERS),
      waiterCount: infos.reduce((total, info) => total + info.waiterCount, 0),
    };
  }

  async list(pattern: string): Promise<LockInfo[]> {
    if (this.lifecycle.isClosed) throw closed();
    const names = await this.#scan(pattern);
    const found: LockInfo[] = [];
    const inspectUnlessData = (name: string): Promise<LockInfo | undefined> =>
      this.inspect(this.targetOf(name)).catch((error: unknown) => {
        if (error instanceof LockConflictError) return undefined;
        throw error;
      });
    for (let first = 0; first < names.length; first += LIST_CHUNK) {
      const infos = await Promise.all(names.slice(first, first + LIST_CHUNK).map(inspectUnlessData));
      for (const info of infos) if (info?.kind !== undefined) found.push(info);
    }
    return found;
  }

  /** How many holds an `owner` string has on all the names through other clients. */
  async countElsewhere(targets: readonly Target[], ownerId: string): Promise<number> {
    const holds = await Promise.all(targets.map((target) => this.#heldElsewhere(target, ownerId)));
    return Math.min(...holds.map(({ length }) => length));
  }

  /** Releases the newest such hold on every name. Returns whether there was one. */
  async unlockElsewhere(targets: readonly Target[], ownerId: string): Promise<boolean> {
    if (targets.length > 1 && (await this.countElsewhere(targets, ownerId)) === 0) return false;
    const unlockOne = async (target: Target): Promise<boolean> => {
      // Another process may be unlocking the same hold.
      for (let newest; (newest = (await this.#heldElsewhere(target, ownerId)).at(-1));) {
        // Forcing tells the holder, which only Redlatch's own locks can do.
        if (await this.#remove(target, [newest.id], target.kind.wake === 'queue' || undefined)) return true;
        // Another library's hold would be found again and again.
        if (newest.host === undefined && target.kind.stores === 'info') break;
      }
      return false;
    };
    return (await Promise.all(targets.map(unlockOne))).includes(true);
  }

  async forceUnlock(target: Target): Promise<boolean> {
    const { holders, strays = [] } = await this.#read(target);
    const { family, name } = target.kind;
    // Each side of a read-write lock answers for its own holders.
    const isChosen = (holder: Entry): boolean => family !== 'read-write' || holder.kind === name;
    await this.#remove(
      target,
      [...holders, ...strays].filter(isChosen).map(({ id }) => id),
      true,
    );
    return holders.some(isChosen);
  }

  async #read(target: Target): Promise<State> {
    this.leases.holderOf(target)?.revealOwner();
    return (await query(this.lifecycle, target, (done) => this.store.inspect(target, done))) as State;
  }

  async #heldElsewhere(target: Target, ownerId: string): Promise<Entry[]> {
    return (await this.#read(target)).holders.filter(
      ({ id, kind, owner, holdCount }) =>
        owner === ownerId &&
        holdCount > 0 &&
        sameMode(KINDS[kind], target.kind) &&
        !this.leases.identity.made(id),
    );
  }

  /** Removes holds by id, so that a resend cannot hit whoever holds the lock next. Returns whether any was there. */
  async #remove(target: Target, ids: string[], forced?: true): Promise<boolean> {
    const { leases, lifecycle, store } = this;
    // A holder in this process is told first, and not left to find out.
    for (const lease of leases.withIds(ids)) lease.force(vanished(target.name));
    const release = { keepMs: 0, retryUntil: leases.scheduler.clock.now() + leases.timeoutMs, forced };
    const replies = await Promise.all(
      ids.map((id) => query(lifecycle, target, (done) => store.release({ target, id }, release, done))),
    );
    return replies.some((reply) => reply.type === 'ok');
  }

  async #scan(pattern: string): Promise<string[]> {
    const { leases, keys, store } = this;
    const names = new Set<string>();
    const pages = store.scan(keys.glob(pattern))[Symbol.asyncIterator]();
    for (;;) {
      const promise = pages
        .next()
        .catch((error: unknown) => Promise.reject(unavailable(undefined, toError(error))));
      const page = await this.lifecycle.wait({
        options: leases.options(undefined, leases.watchdogMs),
        promise,
      });
      if (page instanceof StillBusy) throw unavailable(undefined, store.silence(this.targetOf(pattern)));
      if (page.done) return [...names].sort();
      for (const key of page.value) {
        const name = keys.nameOf(key);
        if (name !== undefined && matches(name, pattern)) names.add(name);
      }
    }
  }
}

function toWaiterInfo({ kind, owner, host, pid, label, permits, since }: Entry): WaiterInfo {
  return { kind, owner, host, pid, label, permits, since };
}

function toHolderInfo(entry: Entry): HolderInfo {
  const { remainingMs, fencingToken, holdCount } = entry;
  return { ...toWaiterInfo(entry), remainingMs, fencingToken, holdCount };
}
