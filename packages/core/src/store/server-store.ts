import type { RedisAdapter } from '../adapter.js';
import type { Target } from '../kinds.js';
import { CONFIRM, COUNTER, FOLLOW_UP, LEDGER, RECEIPT, TIMELY, URGENT } from './batch.js';
import { Batcher, type ServerOptions, type StoreContext } from './batcher.js';
import type { Claim } from './claim.js';
import type { Shard } from './shard.js';
import type { Done, Release, Store } from './store.js';

const FLAGS = { try: '', wait: 'w', reenter: 'e', heal: 'h' };
const MAY_HOLD_FLAGS = { ...FLAGS, try: 'm', wait: 'wm' };

/** Locks on one deployment: a server, a Sentinel set or a Cluster. The wording of each request lives here alone. */
export class ServerStore implements Store {
  readonly address: string;
  readonly keyPrefix: string;
  readonly #adapter: RedisAdapter;
  private readonly batcher: Batcher;
  /** Numbers the forced releases, because other libraries' holders come back under the same id. */
  private forces = 0;
  private lastRenew = { module: '', leaseMs: 0, request: '' };
  private lastAcquire = { info: '', leaseMs: 0, reserve: 0, flags: '', ballot: '', request: '' };

  constructor(adapter: RedisAdapter, context: StoreContext, options: ServerOptions) {
    this.#adapter = adapter;
    this.address = adapter.address;
    this.keyPrefix = adapter.keyPrefix;
    this.batcher = new Batcher(adapter, context, options);
  }

  acquire(claim: Claim, reserve: number, done: Done, ballot = ''): void {
    const { target, id } = claim;
    const { module } = target.kind;
    const counted = target.counterKey !== undefined;
    const request = this.wordAcquire(
      claim,
      reserve,
      ballot,
      counted ? 'c' : (claim.mayHold ? MAY_HOLD_FLAGS : FLAGS)[claim.intent],
    );
    const needs =
      module === 'latch' ? 0 : CONFIRM | TIMELY | (counted ? COUNTER : module === 'simple' ? 0 : LEDGER);
    this.batcher.add({ target, request, id, reserve, needs, retryUntil: 0, done, claim });
  }

  renew({ target, id }: Claim, leaseMs: number, retryUntil: number, done: Done): void {
    const { module } = target.kind;
    if (module !== this.lastRenew.module || leaseMs !== this.lastRenew.leaseMs) {
      // PEXPIRE 0 would delete a key in its last millisecond.
      this.lastRenew = { module, leaseMs, request: `${module}.renew ${leaseMs || 1} 0  ` };
    }
    this.send(target, this.lastRenew.request, id, leaseMs > 0 ? CONFIRM | URGENT : 0, retryUntil, done);
  }

  stamp({ target, id, info }: Claim, token: number, reserve: number, done: Done): void {
    this.send(target, `lock.stamp ${token} ${reserve}  ${info}`, id, LEDGER, 0, done);
  }

  move(
    from: Pick<Claim, 'id'>,
    { target, id, leaseMs, info }: Claim,
    token: number,
    retryUntil: number,
    done: Done,
  ): void {
    this.send(
      target,
      `${target.kind.module}.move ${leaseMs} ${token}  ${info}`,
      `${id} ${from.id}`,
      CONFIRM,
      retryUntil,
      done,
    );
  }

  release(
    { target, id }: Pick<Claim, 'target' | 'id'>,
    { keepMs, retryUntil, forced }: Release,
    done: Done,
  ): void {
    const { channel = '' } = target;
    const flags = (forced ? 'f' : '') + (channel !== '' && this.#adapter.topology === 'cluster' ? 's' : '');
    // A replaced primary accepts a release, and the new one would keep the lock until its lease ends.
    const needs = this.#adapter.topology === 'sentinel' ? RECEIPT | URGENT | FOLLOW_UP : RECEIPT | URGENT;
    const usual = keepMs === 0 && !forced && target.kind.module === 'lock';
    const request = usual
      ? 'lock.release 0 0  '
      : `${target.kind.module}.release ${keepMs} ${forced ? ++this.forces : 0} ${flags} ${channel}`;
    this.send(target, request, id, needs, retryUntil, done);
  }

  inspect(target: Target, retryUntil: number, done: Done): void {
    this.send(target, `${target.kind.module}.inspect 0 0  `, '', 0, retryUntil, done);
  }

  setLatch(target: Target, id: string, count: number, ttlMs: number, retryUntil: number, done: Done): void {
    this.send(target, `latch.set ${ttlMs} ${count}  `, id, CONFIRM, retryUntil, done);
  }

  countDown(target: Target, id: string, retryUntil: number, done: Done): void {
    this.send(target, 'latch.down 0 0  ', `${id} ${target.name}`, CONFIRM, retryUntil, done);
  }

  latchCount(target: Target, retryUntil: number, done: Done): void {
    this.send(target, 'latch.count 0 0  ', '', 0, retryUntil, done);
  }

  /** Replies `busy` with the round that is counting, or `ok`. */
  latchRound(target: Target, retryUntil: number, done: Done): void {
    this.send(target, 'latch.acquire 0 0  ', '', 0, retryUntil, done);
  }

  deleteLatch(target: Target, round: string, retryUntil: number, done: Done): void {
    this.send(target, `latch.delete 0 0  ${target.channel ?? ''}`, round, RECEIPT, retryUntil, done);
  }

  /** Gives a quorum's vote back, and keeps the claim's place in the queue. */
  yield({ target, id }: Claim, token: number, ballot: string, done: Done): void {
    this.send(target, `lock.yield ${token} 0 ${ballot} `, id, 0, 0, done);
  }

  /** Makes a quorum's node report its status. */
  ping(ledger: Target, id: string, done: Done): void {
    this.send(ledger, 'server.ping 0 0  ', id, 0, 0, done);
  }

  vouch(ledger: Target, identity: string, afterMs: number, token: number, done: Done): void {
    this.send(ledger, `server.vouch ${afterMs} ${token}  ${identity}`, '', 0, 0, done);
  }

  scan(glob: string): AsyncIterable<string[]> {
    return this.#adapter.scan(glob);
  }

  shardOf(target: Target): Shard {
    return this.batcher.shardOf(target);
  }

  heardAt(target: Target): number {
    const { lastError, heardAt } = this.shardOf(target);
    return lastError ? -Infinity : heardAt;
  }

  silence(target: Target): Error {
    return this.shardOf(target).lastError ?? new Error(`no answer from ${this.address}`);
  }

  close(): void {
    this.batcher.close();
  }

  /** Most calls repeat the one before, and the same string is quicker to compare than an equal one. */
  private wordAcquire(
    { target, leaseMs, info }: Claim,
    reserve: number,
    ballot: string,
    flags: string,
  ): string {
    const last = this.lastAcquire;
    if (
      info !== last.info ||
      leaseMs !== last.leaseMs ||
      reserve !== last.reserve ||
      flags !== last.flags ||
      ballot !== last.ballot
    ) {
      const request = `${target.kind.module}.acquire ${leaseMs} ${reserve} ${flags}${ballot} ${info}`;
      this.lastAcquire = { info, leaseMs, reserve, flags, ballot, request };
    }
    return this.lastAcquire.request;
  }

  private send(
    target: Target,
    request: string,
    id: string,
    needs: number,
    retryUntil: number,
    done: Done,
  ): void {
    this.batcher.add({ target, request, id, reserve: 0, needs, retryUntil, done, claim: undefined });
  }
}
