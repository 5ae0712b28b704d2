import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient, SemaphoreLockOptions, UnfencedHold, WriteHold } from 'redlatch';
import { isExclusive } from '../check/model.js';
import type { Claim } from '../history.js';
import { WATCHDOG_MS } from '../plan.js';
import type { Random } from '../random.js';
import type { Store } from '../store.js';
import { Queue } from './queue.js';
import type { Recorder } from './recorder.js';
import type { AnyLock, Target } from './targets.js';
import { sendTicket } from './tickets.js';

export interface Context {
  locks: LockClient;
  recorder: Recorder;
  store: Store;
}

/** What the tasks of one kind and pool of names share within a process. */
export interface Pool {
  queue: Queue;
  lockObjects: Map<string, AnyLock>;
}

/** After an outage fails a call at once, so that the caller does not spin. */
export const BACKOFF_MS = 50;

/** The last two are `tryLock()` and then `lock.unlock()`, on an object that tasks share or on a new one each call. */
const STYLES = [
  'withLock',
  'withLock',
  'lock',
  'tryLock',
  'asOwner',
  'sharedObject',
  'freshObjects',
] as const;
type Style = (typeof STYLES)[number];

interface Manner {
  brisk?: { works: boolean };
  /** It may have been started under a hold that does not await it. */
  stranger?: boolean;
  /** The hold that it re-enters by `hold.reenter`. */
  within?: UnfencedHold;
}

/** One caller, which takes one kind of lock again and again, in every way that the API allows. */
export class Task {
  /** Calls started under the present hold, which does not wait for them. */
  private readonly strangers: Promise<unknown>[] = [];

  constructor(
    private readonly context: Context,
    private readonly pool: Pool,
    private readonly random: Random,
    private readonly kind: string,
    private readonly nextTarget: () => Target,
  ) {}

  /** Resolves to whether the lock was granted. */
  async step(): Promise<boolean> {
    const target = this.nextTarget();
    const claim = { kind: this.kind, ...target.claim };
    if (this.random.oneIn(12)) return this.pool.queue.push(this.stranger(target, claim));

    const style = this.random.pick(STYLES);
    const attempt = (): Promise<boolean> => this.attempt(target, claim, style);
    const granted = await (style === 'asOwner' ? this.context.locks.asOwner(attempt) : attempt());
    await Promise.all(this.strangers.splice(0));
    return granted;
  }

  /** The commonest call: no options, and mostly a hold of a turn or two of the event loop. */
  briskStep(worksOneIn: number): Promise<boolean> {
    const target = this.nextTarget();
    const claim = { kind: `brisk-${this.kind}`, ...target.claim };
    return this.attempt(target, claim, 'withLock', { brisk: { works: this.random.oneIn(worksOneIn) } });
  }

  private async attempt(
    target: Target,
    claim: Claim,
    style: Style,
    { brisk, stranger, within }: Manner = {},
  ): Promise<boolean> {
    const { recorder } = this.context;
    const lock = style === 'sharedObject' ? this.sharedObject(target) : target.getLock();
    const { options, limitMs } = brisk ? { options: {} } : this.drawOptions(claim, style, stranger);
    const id = recorder.call(claim, limitMs);
    let granted = false;
    const use = async (hold: UnfencedHold): Promise<void> => {
      granted = true;
      const tokens = recorder.granted(id, claim, hold, !target.unfenced);
      try {
        await recorder.journal.written();
        if (brisk && !brisk.works) return;
        if (claim.parent !== undefined) return await sleep(1);
        if (!brisk && !stranger && this.random.oneIn(10)) this.startStranger(target, claim);
        await this.work(claim, tokens, hold, options);
        if (!claim.permits && this.random.oneIn(10))
          await this.reenter(target, { ...claim, parent: id }, style, hold);
      } finally {
        recorder.end(id, 'released');
        await recorder.journal.written();
      }
    };

    try {
      if (within) await within.reenter(use, options);
      else if (style === 'withLock') await lock.withLock(use, options);
      else if (style === 'sharedObject' || style === 'freshObjects') {
        const again = style === 'sharedObject' ? () => lock : target.getLock;
        const hold = await lock.tryLock(options);
        if (hold) await use(hold).finally(() => this.unlockThrough(again, hold));
        else {
          recorder.end(id, 'busy');
          if (await again().isHeldByCurrentOwner())
            throw new Error(`${id} failed, yet is said to hold the lock`);
        }
      } else {
        const hold = await (style === 'tryLock' ? lock.tryLock(options) : lock.lock(options));
        if (hold) await use(hold).finally(() => this.release(target, hold, claim, id, style));
        else recorder.end(id, 'busy');
      }
    } catch (error) {
      if (recorder.failed(error, id) === 'unavailable') await sleep(BACKOFF_MS);
    }
    if (!granted) await sleep(this.random.between(1, 10));
    return granted;
  }

  private sharedObject({ claim, getLock }: Target): AnyLock {
    const { lockObjects } = this.pool;
    const key = claim.names.join();
    const lock = lockObjects.get(key) ?? getLock();
    lockObjects.set(key, lock);
    return lock;
  }

  /** A call that has no parent, whichever hold it is started under, so it overlaps if it is let in beside one. */
  private stranger(target: Target, claim: Claim): () => Promise<boolean> {
    const task = new Task(this.context, this.pool, this.random.fork(), this.kind, () => target);
    const style = this.random.pick(['withLock', 'withLock', 'lock'] as const);
    return () => task.attempt(target, claim, style, { stranger: true });
  }

  private startStranger(target: Target, claim: Claim): void {
    const call = this.stranger(target, claim);
    const route = this.random.pick([call, () => sleep(1).then(call), () => this.pool.queue.push(call)]);
    this.strangers.push(route());
  }

  private drawOptions(
    claim: Claim,
    style: Style,
    stranger = false,
  ): { options: SemaphoreLockOptions; limitMs?: number } {
    const { random } = this;
    const options: SemaphoreLockOptions = claim.permits ? { permits: claim.permits.taken } : {};
    if (random.oneIn(8)) options.leaseMs = random.between(50, WATCHDOG_MS / 2);
    else if (random.oneIn(30)) options.maxHoldMs = random.between(20, 100);
    else if (random.oneIn(40)) options.minHoldMs = random.between(1, 10);

    // Without `waitMs`, a stranger under a long hold would rightly end in `LockDeadlockError`.
    if (stranger) {
      options.waitMs = random.between(1, 1500);
      return { options, limitMs: options.waitMs };
    }

    const tries = style === 'tryLock' || style === 'sharedObject' || style === 'freshObjects';
    // With no deadline, `tryLock` makes one attempt, and waits for it as long as Redis keeps answering.
    if (random.oneIn(tries ? 2 : 4)) return { options };
    const limitMs = random.between(1, random.oneIn(10) ? 50 : 1500);
    if (!tries && random.oneIn(4)) options.signal = AbortSignal.timeout(limitMs);
    else options.waitMs = limitMs;
    return { options, limitMs };
  }

  /** Pays no heed to the hold's signal, as a careless or paused program would. Only the token protects the store. */
  private async work(
    claim: Claim,
    tokens: number[],
    hold: UnfencedHold,
    { leaseMs, maxHoldMs }: SemaphoreLockOptions,
  ): Promise<void> {
    const { random } = this;
    const limitMs = leaseMs ?? maxHoldMs;
    let workMs = random.between(1, 3);
    // Now and then, past the end of a fixed lease, or across a few renewals.
    if (limitMs !== undefined && random.oneIn(100)) workMs = limitMs + 50;
    else if (random.oneIn(1000)) workMs = random.between(WATCHDOG_MS / 2, WATCHDOG_MS * 2);
    if (leaseMs !== undefined && random.oneIn(10)) await hold.extend(leaseMs);

    const index = random.between(0, claim.names.length - 1);
    const [name, token] = [claim.names[index], tokens[index]];
    if (
      name !== undefined &&
      token !== undefined &&
      isExclusive({ claim }) &&
      (workMs > 3 || random.oneIn(2))
    ) {
      await this.context.store.increment(name, token, () => sleep(workMs));
    } else {
      await sleep(workMs);
    }
  }

  private async reenter(target: Target, claim: Claim, style: Style, hold: UnfencedHold): Promise<void> {
    // Two branches at once, which must take turns unless they read.
    const twice = (call: () => Promise<boolean>): Promise<unknown> => Promise.all([call(), call()]);
    if (this.random.oneIn(2)) {
      // The queue hides that the holder awaits the call, which therefore has to name the hold.
      await twice(() => new Queue().push(() => this.attempt(target, claim, 'withLock', { within: hold })));
    } else if (style === 'asOwner') await this.attempt(target, claim, 'lock');
    else if (style === 'withLock') await twice(() => this.attempt(target, claim, style));
  }

  /** Redisson's idioms, which leave the library to find the hold. */
  private async unlockThrough(getLock: () => AnyLock, hold: UnfencedHold): Promise<void> {
    try {
      if (this.random.oneIn(2) || (await getLock().isHeldByCurrentOwner())) await getLock().unlock();
    } catch (error) {
      // An outage may fail the guard, and the hold would then be renewed for ever.
      await hold.unlock().catch(() => undefined);
      throw error;
    }
  }

  private async release(
    target: Target,
    hold: UnfencedHold,
    claim: Claim,
    id: string,
    style: Style,
  ): Promise<void> {
    const outermost = style === 'lock' && claim.parent === undefined;
    if (outermost && this.random.oneIn(10)) {
      try {
        return await sendTicket(this.context, hold, { ...claim, parent: id }, !target.unfenced);
      } catch (error) {
        this.context.recorder.failed(error);
      }
    } else if (outermost && claim.kind === 'write' && this.random.oneIn(4)) {
      await this.downgrade(hold as WriteHold, { ...claim, kind: 'read', shared: true, parent: id });
    }
    await hold.unlock();
  }

  private async downgrade(writeHold: WriteHold, claim: Claim): Promise<void> {
    const { recorder } = this.context;
    const id = recorder.call(claim);
    try {
      await using hold = await writeHold.downgrade();
      recorder.granted(id, claim, hold, true);
      await sleep(2);
      recorder.end(id, 'released');
      await recorder.journal.written();
    } catch (error) {
      recorder.failed(error, id);
    }
  }
}
