import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient, SemaphoreLockOptions, UnfencedHold, WriteHold } from 'redlatch';
import { isExclusive } from '../check/model.js';
import type { Claim } from '../history.js';
import { WATCHDOG_MS } from '../plan.js';
import type { Random } from '../random.js';
import type { Store } from '../store.js';
import type { Recorder } from './recorder.js';
import type { Target } from './targets.js';

export interface Context {
  locks: LockClient;
  recorder: Recorder;
  store: Store;
}

/** After an outage fails a call at once, so that the caller does not spin. */
export const BACKOFF_MS = 50;

/** One caller, which takes one kind of lock again and again, in every way that the API allows. */
export class Task {
  constructor(
    private readonly context: Context,
    private readonly random: Random,
    private readonly kind: string,
    private readonly nextTarget: () => Target,
  ) {}

  /** Resolves to whether the lock was granted. */
  step(): Promise<boolean> {
    const target = this.nextTarget();
    const claim = { kind: this.kind, ...target.claim };
    const style = this.random.pick(['withLock', 'withLock', 'lock', 'tryLock', 'asOwner'] as const);
    if (style !== 'asOwner') return this.attempt(target, claim, style);
    return this.context.locks.asOwner(() => this.attempt(target, claim, style));
  }

  /** The commonest call: no options, and mostly a hold of a turn or two of the event loop. */
  briskStep(worksOneIn: number): Promise<boolean> {
    const target = this.nextTarget();
    const claim = { kind: `brisk-${this.kind}`, ...target.claim };
    return this.attempt(target, claim, 'withLock', { works: this.random.oneIn(worksOneIn) });
  }

  private async attempt(
    target: Target,
    claim: Claim,
    style: Style,
    brisk?: { works: boolean },
  ): Promise<boolean> {
    const { recorder } = this.context;
    const { lock } = target;
    const { options, limitMs } = brisk ? { options: {} } : this.drawOptions(claim, style);
    const id = recorder.call(claim, limitMs);
    let granted = false;
    const use = async (hold: UnfencedHold): Promise<void> => {
      granted = true;
      const tokens = recorder.granted(id, claim, hold, !target.unfenced);
      try {
        await recorder.journal.written();
        if (brisk && !brisk.works) return;
        if (claim.parent !== undefined) return await sleep(1);
        await this.work(claim, tokens, hold, options);
        if (!claim.permits && this.random.oneIn(10))
          await this.reenter(target, { ...claim, parent: id }, style);
      } finally {
        recorder.end(id, 'released');
        await recorder.journal.written();
      }
    };

    try {
      if (style === 'withLock') await lock.withLock(use, options);
      else {
        const hold = await (style === 'tryLock' ? lock.tryLock(options) : lock.lock(options));
        if (hold) await use(hold).finally(() => this.release(hold, claim, id, style));
        else recorder.end(id, 'busy');
      }
    } catch (error) {
      if (recorder.failed(error, id) === 'unavailable') await sleep(BACKOFF_MS);
    }
    if (!granted) await sleep(this.random.between(1, 10));
    return granted;
  }

  private drawOptions(claim: Claim, style: Style): { options: SemaphoreLockOptions; limitMs?: number } {
    const { random } = this;
    const options: SemaphoreLockOptions = claim.permits ? { permits: claim.permits.taken } : {};
    if (random.oneIn(8)) options.leaseMs = random.between(50, WATCHDOG_MS / 2);
    else if (random.oneIn(30)) options.maxHoldMs = random.between(20, 100);
    else if (random.oneIn(40)) options.minHoldMs = random.between(1, 10);

    // With no deadline, `tryLock` makes one attempt, and waits for it as long as Redis keeps answering.
    if (random.oneIn(style === 'tryLock' ? 2 : 4)) return { options };
    const limitMs = random.between(1, random.oneIn(10) ? 50 : 1500);
    if (style !== 'tryLock' && random.oneIn(4)) options.signal = AbortSignal.timeout(limitMs);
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

  private async reenter(target: Target, claim: Claim, style: Style): Promise<void> {
    if (style === 'asOwner') await this.attempt(target, claim, 'lock');
    // Two branches at once, which must take turns unless they read.
    if (style === 'withLock') await Promise.all([1, 2].map(() => this.attempt(target, claim, style)));
  }

  private async release(hold: UnfencedHold, claim: Claim, id: string, style: Style): Promise<void> {
    if (style === 'lock' && claim.kind === 'write' && claim.parent === undefined && this.random.oneIn(4)) {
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

type Style = 'withLock' | 'lock' | 'tryLock' | 'asOwner';
