import type { RedisAdapter } from '../../adapter.js';
import type { Scheduler } from '../../runtime/scheduler.js';
import { LockConfigError } from '../../errors.js';
import type { Target } from '../../kinds.js';
import type { StoreContext } from '../batcher.js';
import {
  type Identity,
  type LeaseRef,
  type LeaseRequest,
  ENDED_SILENTLY,
  type Release,
  type Votes,
} from '../request.js';
import type { Proposal, ServerStore } from '../server-store.js';
import { failed, GONE, OK, type Reply } from '../replies.js';
import { toError } from '../runner.js';
import { type Done, ignore, type Store } from '../store.js';
import { askAll, count, noQuorum, type Quorum, type QuorumCall, type Replies } from './quorum-call.js';
import { Quarantine } from './quarantine.js';
import { decideAcquire, decideHeld, mergeStates, mergeStatus } from './decide.js';
import { type NodeStatus, QuorumNode } from './node.js';

/** A node this far behind the others is left out of new work until it catches up. */
const MAX_LAG = 1024;
const BEHIND = failed(new Error('too far behind to be asked'));
const UNTRUSTED = failed(
  new Error('it started empty, and does not vote until the leases that it may have forgotten have ended'),
);
const MAX_SPLITS = 6;
const MAX_SPLIT_DELAY_MS = 400;

/** Locks on a majority of independent servers. */
export class RedlockStore implements Store, Quorum {
  readonly nodes: readonly QuorumNode[];
  readonly majority: number;
  readonly blocking: number;
  readonly scheduler: Scheduler;
  private readonly identity: Identity;
  private readonly quarantine: Quarantine;
  private highestToken = 0;
  /** For a request's first attempt, whose proposed token is also its rank. */
  private proposal: Proposal = { token: 0, rank: 0 };
  private proposedAt = -1;
  private duplicate: Reply | undefined;

  constructor(adapters: readonly RedisAdapter[], context: StoreContext) {
    this.nodes = adapters.map(
      (adapter, index) => new QuorumNode(adapter, index, context, (status) => this.notice(status)),
    );
    this.majority = Math.floor(adapters.length / 2) + 1;
    this.blocking = adapters.length - this.majority + 1;
    this.scheduler = context.scheduler;
    this.identity = context.identity;
    this.quarantine = new Quarantine(this.nodes, this.majority, context.watchdogMs, context.scheduler.clock);
    // A fresh set can only be told from a damaged one while all of it answers, so that is not left until first use.
    this.quarantine.start();
  }

  acquire(request: LeaseRequest, reserve: number, done: Done, follows?: LeaseRef): void {
    const first = this.propose(reserve);
    const votes = (request.votes ??= {
      rank: follows?.votes?.rank ?? first.token,
      asked: 0,
      freed: 0,
      crossed: 0,
      yielded: 0,
      token: 0,
    });
    const proposal = votes.rank === first.token ? first : { token: first.token, rank: votes.rank };
    const { target, id } = request;
    const queues = request.intent === 'wait' && target.kind.wake === 'queue';
    const given = new Array<Reply | undefined>(this.nodes.length);
    let undone = false;
    votes.standing = given;

    const undo = (node: QuorumNode, reply: Reply | undefined): void => {
      if (queues && !request.released) {
        // A node has one vote for all attempts of a request, and a later attempt may be counting on it.
        if (reply?.type !== 'granted' || votes.standing) return;
        // A late yield would match again if the vote got its token back, from its owner or from a late reassignment.
        if (reply.reenteredToken > 0 || reply.token <= votes.token) return;
        votes.yielded |= node.bit;
        node.store.yield(request, reply.token, votes.rank);
      } else if (reply?.type === 'busy') {
        if (!queues) node.store.drop({ target, id });
      } else if (votes.asked & node.bit) {
        node.store.release(
          { target, id },
          { keepMs: 0, retryUntil: this.scheduler.clock.now() + request.leaseMs },
          ignore,
        );
      }
    };
    const conclude = (outcome: Reply): void => {
      if (outcome.type === 'granted') {
        votes.token = outcome.reenteredToken || outcome.token;
      } else {
        undone = true;
        votes.standing = undefined;
        for (const node of this.nodes) undo(node, given[node.index]);
        // The next attempt takes another id, so that a release which is still on its way cannot undo it.
        if (!queues) request.id = this.identity.leaseId(target, request.owner);
      }
      done(outcome);
    };
    const ask = (node: QuorumNode, answer: Done): Reply | undefined => {
      if (this.isBehind(node)) return BEHIND;
      votes.asked |= node.bit;
      const heard = (reply: Reply): void => {
        given[node.index] = reply;
        if (reply.type === 'granted' && votes.standing === given) votes.yielded &= ~node.bit;
        if (reply.type === 'granted') {
          // The release may have overtaken this grant. If it is still on its way, an undo must not overtake it in turn.
          const isFreed = votes.freed & node.bit;
          if (!isFreed && request.id === id && request.released?.retryUntil) votes.crossed |= node.bit;
          else if (undone || isFreed) undo(node, reply);
        }
        answer(reply.type === 'granted' && !node.status?.trusted ? UNTRUSTED : reply);
      };
      return void node.store.acquire(request, reserve, heard, undefined, proposal);
    };

    askAll(this, { ask, decide: (replies, final) => decideAcquire(this, replies, final) }, (outcome) => {
      if (this.duplicate) return conclude(this.duplicate);
      if (outcome.type !== 'granted' || !('unagreed' in outcome)) return conclude(outcome);
      this.reassign(request, request.info, outcome.token, outcome.reserved, (reply) => {
        conclude(reply.type === 'ok' ? outcome : failed(new Error('no majority stored the fencing token')));
      });
    });
  }

  renew(request: LeaseRequest, leaseMs: number, retries: boolean, done: Done): void {
    const votes = request.votes as Votes;
    let renewed = false;
    // A lease takes back the nodes that lack it, or it would not survive their restarts one after another.
    const heal = (node: QuorumNode, reply: Reply | undefined): void => {
      if (!renewed || reply !== GONE || request.released || leaseMs === 0) return;
      votes.asked |= node.bit;
      const info = votes.info ?? request.info;
      const healed = (answer: Reply): void => {
        if (answer.type === 'granted') votes.yielded &= ~node.bit;
        // Its release may have overtaken it.
        if (request.released) node.store.release(request, request.released, ignore);
        else if (answer.type === 'granted' && votes.token > 0)
          node.store.reassign(request, votes.info ?? info, votes.token, 0, ignore);
      };
      // Not a copy: if the heal is granted after it has timed out, the store must see whether the lease is released.
      const healing = Object.assign(Object.create(request) as LeaseRequest, {
        info,
        leaseMs,
        intent: 'heal' as const,
      });
      node.store.acquire(healing, 0, healed, undefined, {
        token: votes.token,
        rank: votes.rank,
      });
    };
    const send = this.unlessBehind((store, answer) => store.renew(request, leaseMs, retries, answer));
    // A node may still show a vote that has been given back, and drop it right after this renewal.
    // If the vote turns out to have been won again meanwhile, it is renewed anew.
    const ask: QuorumCall['ask'] = (node, answer) => {
      if (!(votes.yielded & node.bit)) return send(node, answer);
      return send(node, (reply) => {
        const outcome = reply.type !== 'ok' ? reply : votes.yielded & node.bit ? GONE : send(node, answer);
        if (outcome) answer(outcome);
      });
    };
    askAll(
      this,
      { ask, decide: (replies) => decideHeld(this, replies), late: heal, isPatient: true },
      (outcome, replies) => {
        renewed = outcome.type === 'ok';
        for (const node of this.nodes) heal(node, replies[node.index]);
        done(outcome);
      },
    );
  }

  reassign(request: LeaseRequest, info: string, token: number, reserve: number, done: Done): void {
    Object.assign(request.votes as Votes, { token, info });
    const ask = this.unlessBehind((store, answer) => store.reassign(request, info, token, reserve, answer));
    askAll(this, { ask, decide: (replies) => decideHeld(this, replies) }, done);
  }

  /** Two that move one lease at once may each get a minority. They then move their parts back, and try again apart. */
  move(from: LeaseRef, request: LeaseRequest, token: number, done: Done, splits = 0): void {
    const { target, id } = request;
    request.votes = {
      rank: token,
      asked: 2 ** this.nodes.length - 1,
      freed: 0,
      crossed: 0,
      yielded: 0,
      token,
    };
    const ask = (node: QuorumNode, answer: Done): undefined =>
      void node.store.move(from, request, token, answer);
    // A minority that says "ok" must be heard before the others' "gone" is believed.
    const decide = (replies: Replies, final: boolean): Reply | undefined =>
      final || count(replies, 'ok') >= this.majority ? decideHeld(this, replies) : undefined;
    askAll(this, { ask, decide }, (outcome, replies) => {
      const retries = count(replies, 'ok') > 0 && splits < MAX_SPLITS;
      if (outcome === OK || (outcome === GONE && !retries)) return done(outcome);
      for (const node of this.nodes)
        node.store.move({ target, id }, { ...request, id: from.id }, token, ignore);
      request.id = this.identity.leaseId(target, undefined);
      if (!retries) return done(outcome);
      const roundTripMs = Math.max(...this.nodes.map((node) => (node.isDown ? 0 : node.queue.roundTripMs)));
      const delayMs =
        this.scheduler.runtime.random() * Math.min((1 + roundTripMs) * 2 ** (splits + 2), MAX_SPLIT_DELAY_MS);
      this.scheduler.after(delayMs, () => this.move(from, request, token, done, splits + 1));
    });
  }

  release(lease: LeaseRef, release: Release, done: Done): void {
    const { votes } = lease;
    lease.released = release;
    const decide = (replies: Replies, final: boolean): Reply | undefined => {
      if (release.forced) return final ? (count(replies, 'ok') > 0 ? OK : GONE) : undefined;
      return decideHeld(this, replies) ?? (final ? OK : undefined);
    };
    const ask = (node: QuorumNode, answer: Done): Reply | undefined => {
      if (votes && !(votes.asked & node.bit)) return GONE;
      node.store.release(lease, release, (reply) => {
        if (votes) votes.freed |= node.bit;
        if (votes && votes.crossed & node.bit) node.store.release(lease, release, ignore);
        answer(reply);
      });
      return undefined;
    };
    askAll(this, { ask, decide }, done);
  }

  /** Each node has been dealt with when the attempt ended. */
  drop(request: LeaseRef): void {
    request.released = ENDED_SILENTLY;
  }

  status(target: Target, done: Done): void {
    const ask = this.unlessBehind((store, answer) => store.status(target, answer));
    askAll(this, { ask, decide: (replies, final) => (final ? mergeStatus(this, replies) : undefined) }, done);
  }

  inspect(target: Target, done: Done): void {
    const ask = this.unlessBehind((store, answer) => store.inspect(target, answer));
    askAll(this, { ask, decide: (replies, final) => (final ? mergeStates(this, replies) : undefined) }, done);
  }

  /** Every held lock is on a majority, so the keys of any majority include it. */
  async *scan(glob: string): AsyncIterable<string[]> {
    const causes = new Map<QuorumNode, Error>();
    const found: string[][] = [];
    let scanned = 0;
    await new Promise<void>((resolve, reject) => {
      const scanOne = async (node: QuorumNode): Promise<void> => {
        for await (const keys of node.store.scan(glob)) {
          if (scanned >= this.majority) return;
          found.push(keys);
        }
        if (++scanned >= this.majority) resolve();
      };
      for (const node of this.nodes) {
        scanOne(node).catch((error: unknown) => {
          if (causes.set(node, toError(error)).size >= this.blocking)
            reject(noQuorum(this, (each) => causes.get(each)));
        });
      }
    });
    yield* found;
  }

  heardAt(): number {
    const times = this.nodes.map((node) => node.queue.heardAt).sort((first, second) => second - first);
    return times[this.majority - 1] as number;
  }

  silence(): Error {
    return noQuorum(this, (node) =>
      node.overdueAt <= this.scheduler.clock.now() ? node.store.silence(node.ledger) : undefined,
    );
  }

  close(): void {
    this.quarantine.stopped = true;
    for (const node of this.nodes) node.store.close();
  }

  /** Where all nodes accept the proposal, the token is known to a majority with no second round. A batch shares one. */
  private propose(reserve: number): Proposal {
    let batches = 0;
    for (const node of this.nodes) batches += node.queue.batches;
    if (reserve > 0 || batches !== this.proposedAt || this.proposal.token !== this.highestToken) {
      this.proposedAt = batches;
      const token = Math.max(this.highestToken + 1, this.scheduler.runtime.wallNow() * 1000);
      this.proposal = { token, rank: token };
      this.highestToken = token + reserve;
    }
    return this.proposal;
  }

  private isBehind(node: QuorumNode): boolean {
    const { queue } = node;
    if (queue.unanswered <= MAX_LAG) return false;
    const ahead = this.nodes.filter((other) => 2 * other.queue.unanswered + MAX_LAG < queue.unanswered);
    // Without a majority that keeps up, only a node that has stopped answering altogether is spared.
    return ahead.length >= this.majority || node.isDown;
  }

  private unlessBehind(ask: (store: ServerStore, answer: Done) => void): QuorumCall['ask'] {
    return (node, answer) => (this.isBehind(node) ? BEHIND : void ask(node.store, answer));
  }

  private notice(status: NodeStatus): void {
    this.highestToken = Math.max(this.highestToken, status.token);
    this.quarantine.notice(status);
    const run = status.identity.slice(0, status.identity.indexOf('/'));
    const twins = this.nodes.filter((node) => node.status?.identity.startsWith(run));
    if (twins.length < 2) return;
    const addresses = twins.map((node) => node.store.address).join(' and ');
    const problem = `nodes must be independent servers, but ${addresses} are the same server, or copies of one.`;
    this.duplicate ??= failed(new LockConfigError(problem), true);
  }
}
