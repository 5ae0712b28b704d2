import type { HolderInfo, LockInfo } from '../api.js';
import type { Engine } from '../engine/engine.js';
import { closed, toLockError, unavailable, vanished } from '../engine/failures.js';
import { describeLocal } from '../engine/grant.js';
import { waitLocally } from '../engine/local-wait.js';
import { toTerms } from '../engine/terms.js';
import { LockConflictError } from '../errors.js';
import { KINDS, sameMode, type Target } from '../kinds.js';
import { matches } from '../store/keys.js';
import type { Entry, Reply, State } from '../store/replies.js';
import { toError } from '../store/runner.js';
import type { Done } from '../store/store.js';

const MAX_WAITERS = 100;
const LIST_CHUNK = 1024;

/** Sends one operation, and throws unless Redis carried it out. */
export async function query(
  engine: Engine,
  target: Target,
  send: (done: Done, retryUntil: number) => void,
): Promise<Reply> {
  if (engine.isClosed) throw closed(target.name);
  const reply = await engine.ask(target, send);
  if (reply.type === 'failed' || reply.type === 'conflict') throw toLockError(target.name, reply);
  return reply;
}

export function targetOf(engine: Engine, name: string): Target {
  return { name, kind: KINDS.lock, key: engine.keys.lock(name) };
}

async function readState(engine: Engine, target: Target): Promise<State> {
  engine.lanes.holderOf(target)?.revealOwner();
  return (await query(engine, target, (done, retryUntil) =>
    engine.store.inspect(target, retryUntil, done),
  )) as State;
}

function withoutId(entry: Entry): HolderInfo {
  const { kind, owner, host, pid, label, permits, since, remainingMs, fencingToken, holdCount } = entry;
  return { kind, owner, host, pid, label, permits, since, remainingMs, fencingToken, holdCount };
}

export async function inspectLock(engine: Engine, target: Target): Promise<LockInfo> {
  const { holders, waiters, waiterCount, latchCount } = await readState(engine, target);
  const local = engine.lanes.gateOf(target)?.queue;
  const shown = [
    ...waiters.map(({ kind, owner, host, pid, label, permits, since }) => ({
      kind,
      owner,
      host,
      pid,
      label,
      permits,
      since,
    })),
    ...(local
      ?.toArray(MAX_WAITERS)
      .map(({ claim, terms }) => describeLocal(engine, claim, terms.startedAt)) ?? []),
  ];
  const info = {
    name: target.name,
    kind: (holders[0] ?? shown[0])?.kind,
    holders: holders.map(withoutId),
    waiters: shown.slice(0, MAX_WAITERS),
    waiterCount: waiterCount + (local?.size ?? 0),
  };
  return latchCount > 0 ? { ...info, kind: 'latch', count: latchCount } : info;
}

export async function inspectLocks(
  engine: Engine,
  name: string,
  targets: readonly Target[],
): Promise<LockInfo> {
  const infos = await Promise.all(targets.map((target) => inspectLock(engine, target)));
  if (infos.length === 1) return infos[0] as LockInfo;
  return {
    name,
    kind: infos.find((info) => info.kind)?.kind,
    holders: infos.flatMap((info) => info.holders),
    waiters: infos.flatMap((info) => info.waiters).slice(0, MAX_WAITERS),
    waiterCount: infos.reduce((total, info) => total + info.waiterCount, 0),
  };
}

/** Removes holds by id, so that a resend cannot hit whoever holds the lock next. Returns whether any was there. */
async function removeHolds(engine: Engine, target: Target, ids: string[], forced?: true): Promise<boolean> {
  // A holder in this process is told first, and not left to find out.
  for (const grant of engine.grantsOf(ids)) {
    grant.keepUntil = 0;
    grant.lose(vanished(target.name));
  }
  const replies = await Promise.all(
    ids.map((id) =>
      query(engine, target, (done, retryUntil) =>
        engine.store.release({ target, id, votes: undefined }, { keepMs: 0, retryUntil, forced }, done),
      ),
    ),
  );
  return replies.some((reply) => reply.type === 'ok');
}

/** Each side of a read-write lock answers for its own holders. */
function covers({ kind }: Target, holder: Entry): boolean {
  return kind.family !== 'read-write' || holder.kind === kind.name;
}

export async function holdersOf(engine: Engine, targets: readonly Target[]): Promise<Entry[]> {
  const each = async (target: Target): Promise<Entry[]> =>
    (await readState(engine, target)).holders.filter((holder) => covers(target, holder));
  return (await Promise.all(targets.map(each))).flat();
}

/** The holds that an `owner` string has through other clients. */
async function heldElsewhere(engine: Engine, target: Target, ownerId: string): Promise<Entry[]> {
  return (await holdersOf(engine, [target])).filter(
    ({ id, kind, owner, holdCount }) =>
      owner === ownerId &&
      holdCount > 0 &&
      sameMode(KINDS[kind], target.kind) &&
      !id.startsWith(engine.identity.clientId),
  );
}

export async function countElsewhere(
  engine: Engine,
  targets: readonly Target[],
  ownerId: string,
): Promise<number> {
  const holds = await Promise.all(targets.map((target) => heldElsewhere(engine, target, ownerId)));
  return Math.min(...holds.map(({ length }) => length));
}

/** Releases the newest such hold on every name. Returns whether there was one. */
export async function unlockElsewhere(
  engine: Engine,
  targets: readonly Target[],
  ownerId: string,
): Promise<boolean> {
  if (targets.length > 1 && (await countElsewhere(engine, targets, ownerId)) === 0) return false;
  const unlockOne = async (target: Target): Promise<boolean> => {
    // Another process may be unlocking the same hold.
    for (let newest; (newest = (await heldElsewhere(engine, target, ownerId)).at(-1));) {
      if (await removeHolds(engine, target, [newest.id], target.kind.module === 'lock' || undefined))
        return true;
      if (newest.host === undefined && target.kind.module === 'redisson') break;
    }
    return false;
  };
  return (await Promise.all(targets.map(unlockOne))).includes(true);
}

export async function forceUnlock(engine: Engine, target: Target): Promise<boolean> {
  const chosen = (holder: Entry): boolean => covers(target, holder);
  const { holders, strays = [] } = await readState(engine, target);
  const ids = [...holders, ...strays].filter(chosen).map((holder) => holder.id);
  await removeHolds(engine, target, ids, true);
  return holders.some(chosen);
}

async function scanNames(engine: Engine, pattern: string): Promise<string[]> {
  const names = new Set<string>();
  const pages = engine.store.scan(engine.keys.glob(pattern))[Symbol.asyncIterator]();
  const anywhere = targetOf(engine, pattern);
  for (;;) {
    const terms = toTerms(engine, undefined, engine.watchdogMs, engine.watchdogMs);
    const promise = pages
      .next()
      .catch((error: unknown) => Promise.reject(unavailable(undefined, toError(error))));
    const page = await waitLocally(engine, { name: pattern, terms, promise, nested: true });
    if (!('value' in page)) throw unavailable(undefined, engine.store.silence(anywhere));
    if (page.done) return [...names].sort();
    for (const key of page.value) {
      const name = engine.keys.nameOf(key);
      if (name !== undefined && matches(name, pattern)) names.add(name);
    }
  }
}

export async function listLocks(engine: Engine, pattern: string): Promise<LockInfo[]> {
  if (engine.isClosed) throw closed();
  const names = await scanNames(engine, pattern);
  const found: LockInfo[] = [];
  const inspectUnlessData = (name: string): Promise<LockInfo | undefined> =>
    inspectLock(engine, targetOf(engine, name)).catch((error: unknown) => {
      if (error instanceof LockConflictError) return undefined;
      throw error;
    });
  for (let first = 0; first < names.length; first += LIST_CHUNK) {
    const infos = await Promise.all(names.slice(first, first + LIST_CHUNK).map(inspectUnlessData));
    for (const info of infos) if (info?.kind !== undefined) found.push(info);
  }
  return found;
}
