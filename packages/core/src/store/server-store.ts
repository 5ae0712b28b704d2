import type { RedisAdapter } from '../adapter.js';
import type { Target } from '../kinds.js';
import {
  CONFIRM,
  COUNTER,
  RESEND_UNREPLICATED,
  LEDGER,
  type Operation,
  RECEIPT,
  SINGLE_COPY,
  REFUSE_IF_LATE,
  URGENT,
} from './batch.js';
import { Batcher, type ServerOptions, type StoreContext } from './batcher.js';
import { joinPages, OK, type State } from './replies.js';
import { type LeaseRef, type LeaseRequest, ENDED_SILENTLY, type Release } from './request.js';
import type { SlotQueue } from './slot-queue.js';
import { type Done, ignore, type Store } from './store.js';

type Fields = Record<string, string | number | boolean | undefined>;

/**
 * Formats a command as dispatch.lua reads it. Numbers go as strings, which Lua hands to Redis without printing them.
 * `text` is one more field, as `name=value`. It is not escaped, so anything from a user belongs there.
 */
function format(verb: string, fields: Fields = {}, text?: string): string {
  let json = '';
  for (const name in fields) {
    const value = fields[name];
    if (value !== undefined && value !== false) json += `,"${name}":${value === true ? value : `"${value}"`}`;
  }
  return `${verb} {${json.slice(1)}}${text === undefined ? '' : ` ${text}`}`;
}

const PLAIN_RELEASE = format('lock.release');

/** What a quorum adds to an attempt: the token that it proposes, and the request's place in every node's queue. */
export interface Proposal {
  readonly token: number;
  readonly rank: number;
}

/** Locks on one deployment: a server, a Sentinel set or a Cluster. The wording of each command lives here alone. */
export class ServerStore implements Store {
  readonly #adapter: RedisAdapter;
  readonly #batcher: Batcher;
  /** Makes each forced release distinct, because another library's holder may lock again under the same id. */
  #forces = 0;
  // Most commands repeat the one before, and the same string is quicker to compare than an equal one.
  #lastRenew = { module: '', leaseMs: 0, command: '' };
  #lastAcquire: { request: LeaseRequest; reserve: number; proposal?: Proposal; command: string } | undefined;

  constructor(
    adapter: RedisAdapter,
    private readonly context: StoreContext,
    options: ServerOptions,
  ) {
    this.#adapter = adapter;
    this.#batcher = new Batcher(adapter, context, options, (operation) => this.#undo(operation));
  }

  get address(): string {
    return this.#adapter.address;
  }

  get keyPrefix(): string {
    return this.#adapter.keyPrefix;
  }

  acquire(request: LeaseRequest, reserve: number, done: Done, follows?: LeaseRef, proposal?: Proposal): void {
    const { target, id } = request;
    const { stores } = target.kind;
    const tokenSource = target.counterKey !== undefined ? COUNTER : stores === 'info' ? LEDGER : 0;
    const needs = stores === 'nothing' ? SINGLE_COPY : CONFIRM | REFUSE_IF_LATE | tokenSource;
    const command = this.#formatAcquire(request, reserve, follows, proposal);
    this.#batcher.add({
      target,
      command,
      id,
      reserve,
      needs,
      retryUntil: 0,
      done,
      since: 0,
      request,
      leaseId: id,
      frees: undefined,
    });
  }

  renew({ target, id }: LeaseRequest, leaseMs: number, retries: boolean, done: Done): void {
    const { module } = target.kind;
    if (module !== this.#lastRenew.module || leaseMs !== this.#lastRenew.leaseMs) {
      // PEXPIRE 0 would delete a key in its last millisecond.
      this.#lastRenew = { module, leaseMs, command: format(`${module}.renew`, { leaseMs: leaseMs || 1 }) };
    }
    this.#send(
      target,
      this.#lastRenew.command,
      id,
      leaseMs > 0 ? CONFIRM | URGENT : 0,
      done,
      retries ? undefined : 0,
    );
  }

  reassign({ target, id }: LeaseRef, info: string, token: number, reserve: number, done: Done): void {
    this.#send(target, format('lock.reassign', { token, reserve }, `info=${info}`), id, LEDGER, done, 0);
  }

  move(from: LeaseRef, request: LeaseRequest, token: number, done: Done): void {
    const { target, id, leaseMs, info } = request;
    from.released = { ...ENDED_SILENTLY, releasedAt: this.context.scheduler.clock.now() };
    const command = format(`${target.kind.module}.move`, { leaseMs, token }, `info=${info}`);
    this.#send(target, command, `${id} ${from.id}`, CONFIRM, done, undefined, request);
  }

  release(lease: LeaseRef, release: Release, done: Done): void {
    const { target, id } = lease;
    const { keepMs, retryUntil, forced } = (lease.released = release);
    const { channel, kind } = target;
    if (kind.stores === 'nothing') return this.context.scheduler.runtime.nextTick(() => done(OK));
    const { topology } = this.#adapter;
    // A replaced primary accepts a release, and the new one would keep the lock until its lease ends.
    const needs =
      RECEIPT | URGENT | (topology === 'sentinel' ? RESEND_UNREPLICATED : 0) | (forced ? SINGLE_COPY : 0);
    const command =
      keepMs === 0 && !forced && kind.module === 'lock'
        ? PLAIN_RELEASE
        : format(
            `${kind.module}.release`,
            {
              keepMs: keepMs || undefined,
              force: forced && ++this.#forces,
            },
            channel && `channel=${channel}`,
          );
    this.#send(target, command, id, needs, done, retryUntil, undefined, lease);
  }

  /** A late copy of the attempt could still take the lock. Any later batch prevents that, so one is sent if need be. */
  drop(request: LeaseRef): void {
    request.released = ENDED_SILENTLY;
    const { scheduler, timeoutMs } = this.context;
    if (this.queueOf(request.target).owesNote)
      this.release(request, { keepMs: 0, retryUntil: scheduler.clock.now() + timeoutMs }, ignore);
  }

  status(target: Target, done: Done): void {
    const { module, family, name } = target.kind;
    this.#send(target, format(`${module}.status`, { side: family === 'read-write' && name }), '', 0, done);
  }

  /** Page by page, so that a lock with many holders does not block Redis. */
  inspect(target: Target, done: Done): void {
    const command = format(`${target.kind.module}.inspect`);
    let pages: State[] = [];
    const read = (cursor: string): void =>
      this.#send(target, command, cursor, 0, (reply) => {
        if (reply.type !== 'state') return done(reply);
        if (cursor === '') pages = [];
        pages.push(reply);
        if (reply.cursor === undefined) done(joinPages(pages[0] as State, pages.slice(1)));
        else read(reply.cursor);
      });
    read('');
  }

  setLatch(target: Target, count: number, ttlMs: number, done: Done): void {
    this.#send(
      target,
      format('latch.set', { count, ttlMs }),
      this.context.identity.nextId(),
      CONFIRM | SINGLE_COPY,
      done,
    );
  }

  countDown(target: Target, done: Done): void {
    this.#send(
      target,
      format('latch.down'),
      `${this.context.identity.nextId()} ${target.name}`,
      CONFIRM | SINGLE_COPY,
      done,
    );
  }

  latchCount(target: Target, done: Done): void {
    this.#send(target, format('latch.count'), '', SINGLE_COPY, done);
  }

  /** Replies `busy` with the round that is counting, or `ok`. */
  latchRound(target: Target, done: Done): void {
    this.#send(target, format('latch.acquire'), '', SINGLE_COPY, done);
  }

  deleteLatch(target: Target, round: string, done: Done): void {
    this.#send(
      target,
      format('latch.delete', {}, `channel=${target.channel ?? ''}`),
      round,
      RECEIPT | SINGLE_COPY,
      done,
    );
  }

  /** Gives a quorum's vote back, and keeps the request's place in the queue. */
  yield({ target, id }: LeaseRef, token: number, rank: number): void {
    this.#send(target, format('lock.yield', { token, rank }), id, 0, ignore, 0);
  }

  /** Makes a quorum's node report its status. */
  ping(ledger: Target, done: Done): void {
    this.#send(ledger, format('server.ping'), this.context.identity.nextId(), 0, done, 0);
  }

  /** Ends the quarantine of a quorum's node after `afterMs`. */
  trust(ledger: Target, identity: string, afterMs: number, token: number): void {
    this.#send(ledger, format('server.trust', { afterMs, token }, `identity=${identity}`), '', 0, ignore, 0);
  }

  scan(glob: string): AsyncIterable<string[]> {
    return this.#adapter.scan(glob);
  }

  queueOf(target: Target): SlotQueue {
    return this.#batcher.queueOf(target);
  }

  heardAt(target: Target): number {
    const { lastError, heardAt } = this.queueOf(target);
    return lastError ? -Infinity : heardAt;
  }

  silence(target: Target): Error {
    return this.queueOf(target).silence;
  }

  close(): void {
    this.#batcher.close();
  }

  /** An attempt that ran after its release has left a lease or a waiter that nobody else would remove. */
  #undo({ target, request, id: sentId, leaseId: id }: Operation): void {
    const release = request && (request.id === id ? request.released : ENDED_SILENTLY);
    if (!release) return;
    const { scheduler, timeoutMs } = this.context;
    const undo = (): void => {
      const time = scheduler.clock.now();
      const keepMs = Math.max(Math.ceil(release.keepMs - time + (release.releasedAt ?? 0)), 0);
      this.release({ target, id }, { keepMs, retryUntil: time + request.leaseMs }, ignore);
    };
    // A holder's own release, or a move, would report a loss if this overtook it. So those get their time first.
    const isMove = sentId !== id;
    const releasedAt = request.freedBy === this.queueOf(target) ? undefined : release.releasedAt;
    const delayMs = isMove ? timeoutMs : (releasedAt ?? -Infinity) + timeoutMs - scheduler.clock.now();
    if (delayMs > 0 && !this.#batcher.isClosed()) scheduler.after(delayMs, undo);
    else undo();
  }

  #formatAcquire(
    request: LeaseRequest,
    reserve: number,
    follows: LeaseRef | undefined,
    proposal: Proposal | undefined,
  ): string {
    const { target, leaseMs, info, intent, mayHold } = request;
    const last = this.#lastAcquire;
    const fenced = target.counterKey !== undefined;
    if (
      !follows &&
      info === last?.request.info &&
      leaseMs === last.request.leaseMs &&
      intent === last.request.intent &&
      mayHold === last.request.mayHold &&
      fenced === (last.request.target.counterKey !== undefined) &&
      reserve === last.reserve &&
      proposal === last.proposal
    )
      return last.command;
    const fields = {
      leaseMs,
      intent,
      reserve: reserve || undefined,
      mayReenter: mayHold,
      fenced,
      follows: follows?.id,
      proposal: proposal?.token,
      rank: proposal?.rank,
    };
    const { module } = target.kind;
    const command =
      module === 'latch'
        ? format('latch.acquire', {}, `round=${info}`)
        : format(`${module}.acquire`, fields, `info=${info}`);
    if (!follows) this.#lastAcquire = { request, reserve, proposal, command };
    return command;
  }

  /** By default it is repeated after a passing failure until it times out. */
  #send(
    target: Target,
    command: string,
    id: string,
    needs: number,
    done: Done,
    retryUntil = this.context.scheduler.clock.now() + this.context.timeoutMs,
    request?: LeaseRequest,
    frees?: LeaseRef,
  ): void {
    this.#batcher.add({
      target,
      command,
      id,
      reserve: 0,
      needs,
      retryUntil,
      done,
      since: 0,
      request,
      leaseId: request?.id ?? id,
      frees,
    });
  }
}
