import assert from 'node:assert/strict';
import type { Hold, Lock, LockClient, MultiHold, WriteHold } from 'redlatch';
import { sleep } from '../support/index.js';
import { EXPIRING_LEASE_MS, type Clients } from './clients.js';
import { Reference, type Request, type Rules } from './reference.js';

const REST_TIMEOUT_MS = 20_000;

export interface Acquire {
  do: 'lock' | 'try' | 'lock and expire';
  client: number;
  owner: string | undefined;
  /** Picks the side, the permits, the names or the key. */
  variant: number;
}

export type Step = (Acquire | { do: 'unlock' | 'cancel' | 'downgrade'; pick: number }) & { resend: boolean };

export interface Subject extends Rules {
  call(
    locks: LockClient,
    name: string,
    step: Acquire,
  ): { lock: Lock; mode?: Request['mode']; names?: string[]; options?: { permits: number } };
}

interface Call extends Request {
  mode: Request['mode'];
  readonly expires: boolean;
  readonly cancellation: AbortController;
  outcome?: string;
  hold?: Hold;
}

/** Runs steps against Redis and the reference. After each, the callers and Redis must agree with the reference. */
export class Driver {
  private readonly model: Reference;
  private readonly calls: Call[] = [];
  /** Granted in this step, in the order in which the callers heard of it. */
  private arrivals: Call[] = [];
  private readonly highestTokens = new Map<string, number>();

  constructor(
    private readonly clients: Clients,
    private readonly subject: Subject,
    private readonly name: string,
    /** Collects what has happened, so that the test can tell that the runs were not trivial. */
    private readonly seen: Set<string>,
  ) {
    this.model = new Reference(subject);
  }

  async run(steps: Step[]): Promise<void> {
    try {
      for (const step of steps) await this.step(step);
      while (this.model.holders.length > 0) {
        // Owners that wait for each other's names would never finish.
        const stuck = !this.candidates('unlock').length;
        await this.step({ do: stuck ? 'cancel' : 'unlock', pick: 0, resend: false });
      }
    } finally {
      for (const call of this.calls) call.cancellation.abort();
    }
  }

  private async step(step: Step): Promise<void> {
    this.clients.resend = step.resend;
    await ('pick' in step ? this.end(step.do, step.pick) : this.acquire(step));
    await this.rest();
    this.checkTokens();
    for (const { hold } of this.arrivals.filter((call) => call.expires && call.hold)) {
      await assert.rejects(hold!.unlock(), { code: 'LOCK_LOST' });
      this.seen.add('expiry');
    }
    this.arrivals = [];
  }

  /** A named owner is one sequential flow, so it does nothing else while it waits. */
  private isWaiting(owner: string | undefined): boolean {
    return owner !== undefined && this.model.waiters.some((waiter) => waiter.owner === owner);
  }

  private candidates(action: string): Call[] {
    const { holders, waiters } = this.model;
    return (action === 'cancel' ? waiters : holders.filter(({ owner }) => !this.isWaiting(owner))) as Call[];
  }

  private async end(action: string, pick: number): Promise<void> {
    const candidates = this.candidates(action);
    const call = candidates[pick % candidates.length];
    if (!call) return;
    if (action === 'downgrade' && this.subject.order === 'alternate' && call.mode === 'exclusive') {
      call.mode = 'read';
      await (call.hold as WriteHold).downgrade();
      this.seen.add('downgrade');
      return;
    }
    this.model.remove(call);
    if (call.hold) return call.hold.unlock();
    call.cancellation.abort();
    await this.until(() => difference(`the outcome of ${call.label}`, call.outcome, 'AbortError'));
    this.seen.add('cancellation');
  }

  private async acquire(step: Acquire): Promise<void> {
    const { model } = this;
    const expires = step.do === 'lock and expire';
    const owner = expires || this.isWaiting(step.owner) ? undefined : step.owner;
    const planned = this.subject.call(this.clients.all[step.client], this.name, { ...step, owner });
    const { lock, mode = 'exclusive', names = [lock.name], options } = planned;
    const [label, permits] = [`call ${this.calls.length}`, options?.permits ?? 1];
    const call: Call = { label, names, mode, permits, owner, expires, cancellation: new AbortController() };
    this.calls.push(call);

    const allowed = model.outcomes(call);
    const leaseMs = expires ? EXPIRING_LEASE_MS : undefined;
    const terms = { ...options, label, leaseMs, signal: call.cancellation.signal };
    const settled = (step.do === 'try' ? lock.tryLock(terms) : lock.lock(terms))
      .then(
        (hold) => ((call.hold = hold ?? undefined), hold ? 'granted' : 'busy'),
        (error: Error) => (expires && error.name === 'LockLostError' ? 'granted' : error.name),
      )
      .then((outcome) => (call.outcome = outcome) === 'granted' && this.arrivals.push(call));

    if (step.do !== 'try' && allowed.includes('busy')) return model.join(call);
    await this.until(() => (call.outcome ? undefined : `${label} is still waiting`));
    await settled;
    assert.ok(allowed.includes(call.outcome!), `${label} was ${call.outcome}, not ${allowed.join(' or ')}`);
    if (call.outcome === 'granted') this.admit(call);
    else this.seen.add(call.outcome!);
  }

  private admit(call: Call): void {
    if (this.model.waiters.includes(call)) this.seen.add('hand-over');
    this.model.grant(call);
    if (call.expires) this.model.remove(call);
  }

  /** Waits until every grant that is due has been made, and fails at once on one that is not. */
  private async rest(): Promise<void> {
    const { model } = this;
    const loose = this.subject.order === 'loose';
    const foreseen: Call[] = [];
    for (let next; !loose && (next = model.due()[0] as Call); foreseen.push(next)) this.admit(next);
    const checkArrivals = (): void => {
      for (const call of this.arrivals.filter((each) => model.waiters.includes(each))) {
        // An expired grant may be heard of after its successor's, which came over another connection.
        // And one name of an expiring multi-lock may have run out long before it had them all.
        const successors = call.names.length > 1 ? model.holders : this.arrivals;
        assert.ok(
          loose && model.fits(call, call.expires ? successors : []),
          `${call.label} was granted out of turn`,
        );
        this.admit(call);
      }
      if (this.calls.some((call) => call.expires && (!call.outcome || this.arrivals.includes(call)))) {
        this.clients.nudge();
      }
    };
    await this.until(async () => {
      const known = this.arrivals.length;
      const due = [...model.due(), ...foreseen.filter((call) => call.outcome !== 'granted')];
      return (
        difference('the grants that are due', labels(due), []) ??
        (await this.compareWithRedis(loose)) ??
        difference('the number of grants', this.arrivals.length, known)
      );
    }, checkArrivals);
    checkArrivals();
  }

  private async compareWithRedis(loose: boolean): Promise<Complaint> {
    // Waiters of a loose kind may queue in memory, or hold some of their names.
    const ignored = loose ? labels(this.model.waiters) : [];
    for (const name of new Set(this.calls.flatMap((call) => call.names))) {
      const info = await this.clients.observer.inspect(name);
      for (const role of ['holders', 'waiters'] as const) {
        const relevant = (label?: string) => !ignored.includes(label);
        const expected = this.model[role].filter(({ names }) => names.includes(name));
        const complaint = difference(
          `the ${role} of ${name}`,
          labels(info[role]).filter(relevant),
          labels(expected).filter(relevant),
        );
        if (complaint) return complaint;
      }
    }
    return undefined;
  }

  /** A re-entry keeps its owner's token; any other grant is above all those of earlier steps. */
  private checkTokens(): void {
    const tokenOf = ({ hold }: Call, name: string) =>
      (hold as MultiHold).fencingTokens?.[name] ?? hold!.fencingToken;
    const before = new Map(this.highestTokens);
    for (const call of this.arrivals.filter(({ hold }) => hold)) {
      for (const name of call.names) {
        const token = tokenOf(call, name);
        const outer = this.model.reentered(call, name).find((holder) => holder !== call);
        if (outer)
          assert.equal(token, tokenOf(outer as Call, name), `${call.label} changed its owner's token`);
        else assert.ok(token > (before.get(name) ?? 0), `${call.label} got an old token`);
        if (outer) this.seen.add('re-entry');
        this.highestTokens.set(name, Math.max(token, this.highestTokens.get(name) ?? 0));
      }
    }
  }

  /** Polls `eventually` until it has no complaint. A throw is final. */
  private async until(eventually: () => Complaint | Promise<Complaint>, always?: () => void): Promise<void> {
    const deadline = Date.now() + REST_TIMEOUT_MS;
    for (let pauseMs = 1; ; await sleep((pauseMs = Math.min(2 * pauseMs, 50)))) {
      always?.();
      const complaint = await eventually();
      if (!complaint) return;
      if (Date.now() > deadline) assert.fail(complaint);
    }
  }
}

/** What is not yet as it should be. Not an error, since jest takes longer over a stack trace than Redis over a step. */
type Complaint = string | undefined;

function difference(what: string, actual: unknown, expected: unknown): Complaint {
  const [found, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
  return found === wanted ? undefined : `${what}: ${found}, not ${wanted}`;
}

function labels(entries: readonly { label?: string }[]): (string | undefined)[] {
  return entries.map(({ label }) => label).sort();
}
