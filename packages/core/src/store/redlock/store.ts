import type { RedisAdapter } from '../../adapter.js';
import type { Scheduler } from '../../runtime/scheduler.js';
import { LockConfigError } from '../../errors.js';
import type { Target } from '../../kinds.js';
import type { StoreContext } from '../batcher.js';
import type { Claim, Identity, Votes } from '../claim.js';
import { failed, GONE, OK, type Reply } from '../replies.js';
import { toError } from '../runner.js';
import type { Done, Release, Store } from '../store.js';
import { askAll, count, noQuorum, type Quorum, type Replies } from './quorum-call.js';
import { Quarantine } from './quarantine.js';
import { decideAcquire, decideHeld, mergeStates } from './decide.js';
import { type NodeStatus, QuorumNode } from './node.js';

/** A node this far behind the others is left out of new work until it catches up. */
const MAX_LAG = 1024;
const BEHIND = failed(new Error('too far behind to be asked'));
const UNTRUSTED = failed(
  new Error('it started empty, and does not vote until the leases that it may have forgotten have ended'),
);
const ignore = (): void => undefined;

/** Locks on a majority of independent servers. */
export class RedlockStore implements Store, Quorum {
  readonly nodes: readonly QuorumNode[];
  readonly majority: number;
  readonly veto: number;
  readonly scheduler: Scheduler;
  private readonly identity: Identity;
  private readonly quarantine: Quarantine;
  private highestToken = 0;
  private proposal = 0;
  private proposedAt = -1;
  /** The ballot of a claim's first attempt, whose proposal is also its rank. */
  private firstBallot = '';
  private duplicate: Reply | undefined;

  constructor(adapters: readonly RedisAdapter[], context: StoreContext, watchdogMs: number) {
    this.nodes = adapters.map(
      (adapter, index) => new QuorumNode(adapter, index, context, (status) => this.notice(status)),
    );
    this.majority = Math.floor(adapters.length / 2) + 1;
    this.veto = adapters.length - this.majority + 1;
    this.scheduler = context.scheduler;
    this.identity = context.identity;
    this.quarantine = new Quarantine(
      this.nodes,
      this.majority,
      context.identity,
      watchdogMs,
      context.scheduler.clock,
    );
    // A fresh set can only be told from a damaged one while all of it answers, so that is not left until first use.
    this.quarantine.start();
  }

  acquire(claim: Claim, reserve: number, done: Done): void {
    const proposal = this.propose(reserve);
    const votes = (claim.votes ??= { rank: proposal, asked: 0, released: false, freed: 0, token: 0 });
    const ballot = votes.rank === proposal ? this.firstBallot : `${proposal}/${votes.rank}`;
    const { target, id } = claim;
    const queues = claim.intent === 'wait' && target.kind.module === 'lock';
    const given = new Array<Reply | undefined>(this.nodes.length);
    let undone = false;

    const undo = (node: QuorumNode, reply: Reply | undefined): void => {
      if (queues && !votes.released) {
        if (reply?.type === 'granted')
          node.store.yield(claim, reply.ownersToken || reply.token, ballot, ignore);
      } else if (votes.asked & node.bit && reply?.type !== 'busy') {
        node.store.release(
          { target, id },
          { keepMs: 0, retryUntil: this.scheduler.clock.now() + claim.leaseMs },
          ignore,
        );
      }
    };
    const conclude = (outcome: Reply): void => {
      if (outcome.type === 'granted') {
        votes.token = outcome.ownersToken || outcome.token;
      } else {
        undone = true;
        for (const node of this.nodes) undo(node, given[node.index]);
        // The next attempt takes another id, so that a release which is still on its way cannot undo it.
        if (!queues) claim.id = this.identity.claimId(target, claim.owner);
      }
      done(outcome);
    };

    askAll(
      this,
      {
        ask: (node, answer) => {
          if (this.isBehind(node)) return BEHIND;
          votes.asked |= node.bit;
          const heard = (reply: Reply): void => {
            given[node.index] = reply;
            // A release that was answered first may have overtaken this grant.
            if (reply.type === 'granted' && (undone || votes.freed & node.bit)) undo(node, reply);
            answer(reply.type === 'granted' && !node.status?.trusted ? UNTRUSTED : reply);
          };
          node.store.acquire(claim, reserve, heard, ballot);
          return undefined;
        },
        decide: (replies, final) => decideAcquire(this, replies, final),
      },
      (outcome) => {
        if (this.duplicate) conclude(this.duplicate);
        else if (outcome.type !== 'granted' || !('unstamped' in outcome)) conclude(outcome);
        else {
          this.stamp(claim, outcome.token, outcome.reserved, (reply) => {
            conclude(
              reply.type === 'ok' ? outcome : failed(new Error('no majority stored the fencing token')),
            );
          });
        }
      },
    );
  }

  renew(claim: Claim, leaseMs: number, retryUntil: number, done: Done): void {
    const votes = claim.votes as Votes;
    let renewed = false;
    // A hold takes back the nodes that lack it, or it would not survive their restarts one after another.
    const heal = (node: QuorumNode, reply: Reply | undefined): void => {
      if (!renewed || reply !== GONE || votes.released || leaseMs === 0) return;
      votes.asked |= node.bit;
      const stamp = (healed: Reply): void => {
        if (healed.type === 'granted' && votes.token > 0) node.store.stamp(claim, votes.token, 0, ignore);
      };
      node.store.acquire({ ...claim, leaseMs, intent: 'heal' }, 0, stamp, `${votes.token}/${votes.rank}`);
    };
    askAll(
      this,
      {
        ask: (node, answer) =>
          this.unlessBehind(node, () => node.store.renew(claim, leaseMs, retryUntil, answer)),
        decide: (replies) => decideHeld(this, replies),
        late: heal,
      },
      (outcome, replies) => {
        renewed = outcome.type === 'ok';
        for (const node of this.nodes) heal(node, replies[node.index]);
        done(outcome);
      },
    );
  }

  stamp(claim: Claim, token: number, reserve: number, done: Done): void {
    (claim.votes as Votes).token = token;
    askAll(
      this,
      {
        ask: (node, answer) => this.unlessBehind(node, () => node.store.stamp(claim, token, reserve, answer)),
        decide: (replies) => decideHeld(this, replies),
      },
      done,
    );
  }

  move(from: Pick<Claim, 'id' | 'votes'>, claim: Claim, token: number, retryUntil: number, done: Done): void {
    if (from.votes) from.votes.released = true;
    const everyNode = this.nodes.reduce((bits, { bit }) => bits | bit, 0);
    claim.votes = { rank: token, asked: everyNode, released: false, freed: 0, token };
    const ask = (node: QuorumNode, answer: Done): undefined =>
      void node.store.move(from, claim, token, retryUntil, answer);
    askAll(this, { ask, decide: (replies) => decideHeld(this, replies) }, done);
  }

  release(claim: Pick<Claim, 'target' | 'id' | 'votes'>, release: Release, done: Done): void {
    const { votes } = claim;
    if (votes) votes.released = true;
    const decide = (replies: Replies, final: boolean): Reply | undefined => {
      if (release.forced) return final ? (count(replies, 'ok') > 0 ? OK : GONE) : undefined;
      return decideHeld(this, replies) ?? (final ? OK : undefined);
    };
    const ask = (node: QuorumNode, answer: Done): Reply | undefined => {
      if (votes && !(votes.asked & node.bit)) return GONE;
      node.store.release(claim, release, (reply) => {
        if (votes) votes.freed |= node.bit;
        answer(reply);
      });
      return undefined;
    };
    askAll(this, { ask, decide }, done);
  }

  inspect(target: Target, retryUntil: number, done: Done): void {
    askAll(
      this,
      {
        ask: (node, answer) => this.unlessBehind(node, () => node.store.inspect(target, retryUntil, answer)),
        decide: (replies, final) => (final ? mergeStates(this, replies) : undefined),
      },
      done,
    );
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
          if (causes.set(node, toError(error)).size >= this.veto)
            reject(noQuorum(this, (each) => causes.get(each)));
        });
      }
    });
    yield* found;
  }

  heardAt(): number {
    const times = this.nodes.map((node) => node.shard.heardAt).sort((first, second) => second - first);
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
  private propose(reserve: number): number {
    let batches = 0;
    for (const node of this.nodes) batches += node.shard.batches;
    if (reserve > 0 || batches !== this.proposedAt || this.proposal !== this.highestToken) {
      this.proposedAt = batches;
      this.proposal = Math.max(this.highestToken + 1, this.scheduler.runtime.wallNow() * 1000);
      this.highestToken = this.proposal + reserve;
      this.firstBallot = `${this.proposal}/${this.proposal}`;
    }
    return this.proposal;
  }

  private isBehind(node: QuorumNode): boolean {
    const { shard } = node;
    if (shard.backlog <= MAX_LAG) return false;
    const ahead = this.nodes.filter((other) => 2 * other.shard.backlog + MAX_LAG < shard.backlog);
    // Without a majority that keeps up, only a node that has stopped answering altogether is spared.
    return ahead.length >= this.majority || node.isDown;
  }

  private unlessBehind(node: QuorumNode, ask: () => void): Reply | undefined {
    if (this.isBehind(node)) return BEHIND;
    ask();
    return undefined;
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
