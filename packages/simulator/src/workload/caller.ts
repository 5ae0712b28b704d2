import type { Claim, Random } from '@redlatch/chaos';
import type { SemaphoreLockOptions, UnfencedHold, WriteHold } from 'redlatch';
import type { Client } from '../deployment.js';
import { transfer } from './transfer.js';
import type { Subject, Workload } from './workload.js';

const STYLES = ['withLock', 'withLock', 'lock', 'tryLock', 'asOwner'] as const;
type Style = (typeof STYLES)[number];

const BACKOFF_MS = 20;
const MINUTE_MS = 60_000;

/** One caller, which takes locks again and again in the ways that the API allows. */
export class Caller {
  constructor(
    private readonly workload: Workload,
    private readonly client: Client,
    private readonly random: Random,
  ) {}

  /** Once the faults have stopped, it keeps asking for one lock until it is served or is plainly starved. */
  async run(kinds: readonly string[]): Promise<void> {
    const { workload, client, random } = this;
    const { plan, world } = workload.deployment;
    const draw = (): Subject => workload.subject(client, random.pick(kinds), random);
    while (!workload.isCalm) {
      await this.call(draw(), random.pick(STYLES));
      const longestMs = plan.scenario === 'long' ? 10 * MINUTE_MS : random.pick([1, 300, 600]);
      await this.sleepUntilCalm(random.between(0, longestMs));
    }
    const subject = draw();
    const giveUpAt = world.now + plan.recoveryMs + plan.watchdogMs;
    while (!(await this.call(subject, 'withLock')) && world.now < giveUpAt)
      await client.host.sleep(BACKOFF_MS);
  }

  /** Resolves to whether the lock was granted. */
  private async call(subject: Subject, style: Style): Promise<boolean> {
    const { recorder, locks } = this.client;
    const claim = { kind: subject.kind, ...subject.claim };
    const lock = subject.getLock();
    const { options, limitMs } = this.drawOptions(claim, style);
    const id = recorder.call(claim, limitMs);
    let granted = false;

    const use = async (hold: UnfencedHold): Promise<void> => {
      granted = true;
      recorder.granted(id, claim, hold, !subject.unfenced);
      try {
        await this.work(hold, options);
        if (!claim.permits && this.random.oneIn(8))
          await this.reenter(subject, { ...claim, parent: id }, style, hold);
      } finally {
        recorder.end(id, 'released');
      }
    };
    const lockAndUnlock = async (): Promise<void> => {
      const hold = await (style === 'tryLock' ? lock.tryLock(options) : lock.lock(options));
      if (!hold) return recorder.end(id, 'busy');
      try {
        await use(hold);
        if (style === 'lock') await this.handOn(subject, { ...claim, parent: id }, hold);
      } finally {
        await (style === 'asOwner' ? lock.unlock() : hold.unlock());
      }
    };

    try {
      if (style === 'withLock') await lock.withLock(use, options);
      else await (style === 'asOwner' ? locks.asOwner(lockAndUnlock) : lockAndUnlock());
    } catch (error) {
      recorder.failed(error, id);
    }
    return granted;
  }

  private drawOptions(claim: Claim, style: Style): { options: SemaphoreLockOptions; limitMs?: number } {
    const { random, workload } = this;
    const { watchdogMs, scenario } = workload.deployment.plan;
    const options: SemaphoreLockOptions = claim.permits ? { permits: claim.permits.taken } : {};
    if (workload.isCalm) return { options: { ...options, waitMs: watchdogMs }, limitMs: watchdogMs };

    if (random.oneIn(4)) options.leaseMs = random.between(watchdogMs / 20, watchdogMs / 2);
    else if (random.oneIn(12)) options.maxHoldMs = random.between(watchdogMs / 50, watchdogMs / 5);
    else if (random.oneIn(11)) options.minHoldMs = random.between(1, 50);

    // The checker takes a wait of many minutes without a deadline for a stuck one.
    if (scenario !== 'long' && random.oneIn(style === 'tryLock' ? 2 : 4)) return { options };
    const limitMs = random.between(1, random.oneIn(4) ? 50 : 1500);
    if (style !== 'tryLock' && random.oneIn(4)) {
      const controller = new AbortController();
      this.client.host.after(limitMs, () => controller.abort(new DOMException('Gave up', 'TimeoutError')));
      options.signal = controller.signal;
    } else {
      options.waitMs = limitMs;
    }
    return { options, limitMs };
  }

  /** Mostly brief. Now and then it runs past a fixed lease, or across renewals. It ignores the hold's signal. */
  private async work(hold: UnfencedHold, { leaseMs }: SemaphoreLockOptions): Promise<void> {
    const { random } = this;
    const { watchdogMs, scenario } = this.workload.deployment.plan;
    await this.client.host.sleep(random.between(1, 20));
    if (leaseMs !== undefined && random.oneIn(4)) await hold.extend(leaseMs);
    if (scenario === 'long') await this.sleepUntilCalm(random.between(0, 20 * MINUTE_MS));
    else if (random.oneIn(leaseMs === undefined ? 5 : 2))
      await this.sleepUntilCalm(random.between(0, 2 * (leaseMs ?? watchdogMs)));
  }

  private async reenter(subject: Subject, claim: Claim, style: Style, outer: UnfencedHold): Promise<void> {
    const { recorder, host } = this.client;
    const id = recorder.call(claim);
    const use = async (hold: UnfencedHold): Promise<void> => {
      recorder.granted(id, claim, hold, !subject.unfenced);
      await host.sleep(1);
      recorder.end(id, 'released');
    };
    try {
      await (style === 'withLock' ? subject.getLock().withLock(use) : outer.reenter(use));
    } catch (error) {
      recorder.failed(error, id);
    }
  }

  /** Sometimes downgrades the hold, or transfers it to another process. */
  private async handOn(subject: Subject, claim: Claim, hold: UnfencedHold): Promise<void> {
    const { workload, client, random } = this;
    if (random.oneIn(4)) {
      const receiver = random.pick(workload.deployment.living);
      await transfer(workload, receiver, hold, claim, !subject.unfenced);
    } else if (claim.kind === 'write' && random.oneIn(2)) {
      const readClaim = { ...claim, kind: 'read', shared: true };
      const id = client.recorder.call(readClaim);
      try {
        await using readHold = await (hold as WriteHold).downgrade();
        client.recorder.granted(id, readClaim, readHold, true);
        await client.host.sleep(random.between(1, 20));
        client.recorder.end(id, 'released');
      } catch (error) {
        client.recorder.failed(error, id);
      }
    }
  }

  private sleepUntilCalm(atMostMs: number): Promise<void> {
    const { plan, world } = this.workload.deployment;
    return this.client.host.sleep(Math.min(atMostMs, plan.calmAt - world.now));
  }
}
