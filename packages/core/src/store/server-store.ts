import type { RedisAdapter } from '../adapter.js';
import type { Target } from '../kinds.js';
import { CONFIRM, COUNTER, FOLLOW_UP, LEDGER, RECEIPT, TIMELY, URGENT } from './batch.js';
import { Batcher, type ServerOptions, type StoreContext } from './batcher.js';
import type { Claim } from './claim.js';
import type { Shard } from './shard.js';
import type { Done, Release, Store } from './store.js';

type Fields = Record<string, string | number | boolean | undefined>;

/**
 * Words a request as main.lua reads it. Numbers go as strings, which Lua hands to Redis without printing them.
 * `text` is one more field, as `name=value`. It is not escaped, so anything from a user belongs there.
 */
function word(verb: string, fields: Fields = {}, text?: string): string {
  let json = '';
  for (const name in fields) {
    const value = fields[name];
    if (value !== undefined && value !== false) json += `,"${name}":${value === true ? value : `"${value}"`}`;
  }
  return `${verb} {${json.slice(1)}}${text === undefined ? '' : ` ${text}`}`;
}

const PLAIN_RELEASE = word('lock.release');

/** Locks on one deployment: a server, a Sentinel set or a Cluster. The wording of each request lives here alone. */
export class ServerStore implements Store {
  readonly address: string;
  readonly keyPrefix: string;
  readonly #adapter: RedisAdapter;
  private readonly batcher: Batcher;
  /** Numbers the forced releases, because other libraries' holders come back under the same id. */
  private forces = 0;
  private lastRenew = { module: '', leaseMs: 0, request: '' };
  private lastAcquire = {
    info: '',
    leaseMs: 0,
    reserve: 0,
    intent: '',
    mayHold: false,
    fenced: false,
    ballot: '',
    request: '',
  };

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
    const request = this.wordAcquire(claim, reserve, ballot, counted);
    const needs =
      module === 'latch' ? 0 : CONFIRM | TIMELY | (counted ? COUNTER : module === 'simple' ? 0 : LEDGER);
    this.batcher.add({ target, request, id, reserve, needs, retryUntil: 0, done, claim });
  }

  renew({ target, id }: Claim, leaseMs: number, retryUntil: number, done: Done): void {
    const { module } = target.kind;
    if (module !== this.lastRenew.module || leaseMs !== this.lastRenew.leaseMs) {
      // PEXPIRE 0 would delete a key in its last millisecond.
      this.lastRenew = { module, leaseMs, request: word(`${module}.renew`, { leaseMs: leaseMs || 1 }) };
    }
    this.send(target, this.lastRenew.request, id, leaseMs > 0 ? CONFIRM | URGENT : 0, retryUntil, done);
  }

  stamp({ target, id, info }: Claim, token: number, reserve: number, done: Done): void {
    const request = word('lock.reassign', { token, reserve }, `info=${info}`);
    this.send(target, request, id, LEDGER, 0, done);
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
      word(`${target.kind.module}.move`, { leaseMs, token }, `info=${info}`),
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
    const { channel } = target;
    // A replaced primary accepts a release, and the new one would keep the lock until its lease ends.
    const needs = this.#adapter.topology === 'sentinel' ? RECEIPT | URGENT | FOLLOW_UP : RECEIPT | URGENT;
    const usual = keepMs === 0 && !forced && target.kind.module === 'lock';
    const request = usual
      ? PLAIN_RELEASE
      : word(
          `${target.kind.module}.release`,
          {
            keepMs: keepMs || undefined,
            force: forced && ++this.forces,
            sharded: channel !== undefined && this.#adapter.topology === 'cluster',
          },
          channel && `channel=${channel}`,
        );
    this.send(target, request, id, needs, retryUntil, done);
  }

  /**
   * Replies `ok` with the longest remaining lease in ms: -1 if it has no end, -2 if nobody holds the lock.
   * `side` counts only the readers, or the writer, of a read-write lock.
   */
  status(target: Target, side: 'read' | 'write' | undefined, retryUntil: number, done: Done): void {
    this.send(target, word(`${target.kind.module}.status`, { side }), '', 0, retryUntil, done);
  }

  inspect(target: Target, retryUntil: number, done: Done): void {
    this.send(target, word(`${target.kind.module}.inspect`), '', 0, retryUntil, done);
  }

  setLatch(target: Target, id: string, count: number, ttlMs: number, retryUntil: number, done: Done): void {
    this.send(target, word('latch.set', { count, ttlMs }), id, CONFIRM, retryUntil, done);
  }

  countDown(target: Target, id: string, retryUntil: number, done: Done): void {
    this.send(target, word('latch.down'), `${id} ${target.name}`, CONFIRM, retryUntil, done);
  }

  latchCount(target: Target, retryUntil: number, done: Done): void {
    this.send(target, word('latch.count'), '', 0, retryUntil, done);
  }

  /** Replies `busy` with the round that is counting, or `ok`. */
  latchRound(target: Target, retryUntil: number, done: Done): void {
    this.send(target, word('latch.acquire'), '', 0, retryUntil, done);
  }

  deleteLatch(target: Target, round: string, retryUntil: number, done: Done): void {
    const request = word('latch.delete', {}, `channel=${target.channel ?? ''}`);
    this.send(target, request, round, RECEIPT, retryUntil, done);
  }

  /** Gives a quorum's vote back, and keeps the claim's place in the queue. */
  yield({ target, id }: Claim, token: number, ballot: string, done: Done): void {
    this.send(target, word('lock.yield', { token, rank: ballot.split('/')[1] }), id, 0, 0, done);
  }

  /** Makes a quorum's node report its status. */
  ping(ledger: Target, id: string, done: Done): void {
    this.send(ledger, word('server.ping'), id, 0, 0, done);
  }

  vouch(ledger: Target, identity: string, afterMs: number, token: number, done: Done): void {
    this.send(ledger, word('server.trust', { afterMs, token }, `identity=${identity}`), '', 0, 0, done);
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
    { target, leaseMs, info, intent, mayHold }: Claim,
    reserve: number,
    ballot: string,
    fenced: boolean,
  ): string {
    const last = this.lastAcquire;
    if (
      info !== last.info ||
      leaseMs !== last.leaseMs ||
      reserve !== last.reserve ||
      intent !== last.intent ||
      mayHold !== last.mayHold ||
      fenced !== last.fenced ||
      ballot !== last.ballot
    ) {
      const { module } = target.kind;
      const [proposal, rank] = ballot === '' ? [] : ballot.split('/');
      const fields = {
        leaseMs,
        intent,
        reserve: reserve || undefined,
        mayReenter: mayHold,
        fenced,
        proposal,
        rank,
      };
      const request =
        module === 'latch'
          ? word('latch.acquire', {}, `round=${info}`)
          : word(`${module}.acquire`, fields, `info=${info}`);
      this.lastAcquire = { info, leaseMs, reserve, intent, mayHold, fenced, ballot, request };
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
