import type { RedisAdapter } from '../../adapter.js';
import type { Scheduler } from '../../runtime/scheduler.js';
import { LockConfigError } from '../../errors.js';
import type { Target } from '../../kinds.js';
import type { StoreContext } from '../batcher.js';
import type { Claim, Identity, Votes } from '../claim.js';
import { failed, GONE, OK, type Reply } from '../replies.js';
import { toError } from '../runner.js';
import type { Done, Release, Store } from '../store.js';
import { canvass, count, noQuorum, type Quorum, type Replies } from './canvass.js';
import { Census } from './census.js';
import { judgeAcquire, judgeHeld, mergeStates } from './verdicts.js';
import { type Standing, Voter } from './voter.js';

/** A node this far behind the others is left out of new work until it catches up. */
const MAX_LAG = 1024;
const BEHIND = failed(new Error('too far behind to be asked'));
const UNTRUSTED = failed(
  new Error('it started empty, and does not vote until the leases that it may have forgotten have ended'),
);
const ignore = (): void => undefined;

/** Locks on a majority of independent servers. */
export class QuorumStore implements Store, Quorum {
  readonly voters: readonly Voter[];
  readonly majority: number;
  readonly veto: number;
  readonly scheduler: Scheduler;
  private readonly identity: Identity;
  private readonly census: Census;
  private highestToken = 0;
  private proposal = 0;
  private proposedAt = -1;
  /** The ballot of a claim's first attempt, whose proposal is also its rank. */
  private firstBallot = '';
  private duplicate: Reply | undefined;

  constructor(nodes: readonly RedisAdapter[], context: StoreContext, watchdogMs: number) {
    this.voters = nodes.map(
      (node, index) => new Voter(node, index, context, (standing) => this.notice(standing)),
    );
    this.majority = Math.floor(nodes.length / 2) + 1;
    this.veto = nodes.length - this.majority + 1;
    this.scheduler = context.scheduler;
    this.identity = context.identity;
    this.census = new Census(
      this.voters,
      this.majority,
      context.identity,
      watchdogMs,
      context.scheduler.clock,
    );
    // A fresh set can only be told from a damaged one while all of it answers, so that is not left until first use.
    this.census.start();
  }

  acquire(claim: Claim, reserve: number, done: Done): void {
    const proposal = this.propose(reserve);
    const votes = (claim.votes ??= { rank: proposal, asked: 0, released: false, freed: 0, token: 0 });
    const ballot = votes.rank === proposal ? this.firstBallot : `${proposal}/${votes.rank}`;
    const { target, id } = claim;
    const queues = claim.intent === 'wait' && target.kind.module === 'lock';
    const given = new Array<Reply | undefined>(this.voters.length);
    let undone = false;

    const undo = (voter: Voter, reply: Reply | undefined): void => {
      if (queues && !votes.released) {
        if (reply?.type === 'granted')
          voter.store.yield(claim, reply.ownersToken || reply.token, ballot, ignore);
      } else if (votes.asked & voter.bit && reply?.type !== 'busy') {
        voter.store.release(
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
        for (const voter of this.voters) undo(voter, given[voter.index]);
        // The next attempt takes another id, so that a release which is still on its way cannot undo it.
        if (!queues) claim.id = this.identity.claimId(target, claim.owner);
      }
      done(outcome);
    };

    canvass(
      this,
      {
        ask: (voter, answer) => {
          if (this.isBehind(voter)) return BEHIND;
          votes.asked |= voter.bit;
          const heard = (reply: Reply): void => {
            given[voter.index] = reply;
            // A release that was answered first may have overtaken this grant.
            if (reply.type === 'granted' && (undone || votes.freed & voter.bit)) undo(voter, reply);
            answer(reply.type === 'granted' && !voter.standing?.trusted ? UNTRUSTED : reply);
          };
          voter.store.acquire(claim, reserve, heard, ballot);
          return undefined;
        },
        decide: (replies, final) => judgeAcquire(this, replies, final),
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
    const heal = (voter: Voter, reply: Reply | undefined): void => {
      if (!renewed || reply !== GONE || votes.released || leaseMs === 0) return;
      votes.asked |= voter.bit;
      const stamp = (healed: Reply): void => {
        if (healed.type === 'granted' && votes.token > 0) voter.store.stamp(claim, votes.token, 0, ignore);
      };
      voter.store.acquire({ ...claim, leaseMs, intent: 'heal' }, 0, stamp, `${votes.token}/${votes.rank}`);
    };
    canvass(
      this,
      {
        ask: (voter, answer) =>
          this.unlessBehind(voter, () => voter.store.renew(claim, leaseMs, retryUntil, answer)),
        decide: (replies) => judgeHeld(this, replies),
        late: heal,
      },
      (outcome, replies) => {
        renewed = outcome.type === 'ok';
        for (const voter of this.voters) heal(voter, replies[voter.index]);
        done(outcome);
      },
    );
  }

  stamp(claim: Claim, token: number, reserve: number, done: Done): void {
    (claim.votes as Votes).token = token;
    canvass(
      this,
      {
        ask: (voter, answer) =>
          this.unlessBehind(voter, () => voter.store.stamp(claim, token, reserve, answer)),
        decide: (replies) => judgeHeld(this, replies),
      },
      done,
    );
  }

  move(from: Pick<Claim, 'id' | 'votes'>, claim: Claim, token: number, retryUntil: number, done: Done): void {
    if (from.votes) from.votes.released = true;
    const everyNode = this.voters.reduce((bits, { bit }) => bits | bit, 0);
    claim.votes = { rank: token, asked: everyNode, released: false, freed: 0, token };
    const ask = (voter: Voter, answer: Done): undefined =>
      void voter.store.move(from, claim, token, retryUntil, answer);
    canvass(this, { ask, decide: (replies) => judgeHeld(this, replies) }, done);
  }

  release(claim: Pick<Claim, 'target' | 'id' | 'votes'>, release: Release, done: Done): void {
    const { votes } = claim;
    if (votes) votes.released = true;
    const decide = (replies: Replies, final: boolean): Reply | undefined => {
      if (release.forced) return final ? (count(replies, 'ok') > 0 ? OK : GONE) : undefined;
      return judgeHeld(this, replies) ?? (final ? OK : undefined);
    };
    const ask = (voter: Voter, answer: Done): Reply | undefined => {
      if (votes && !(votes.asked & voter.bit)) return GONE;
      voter.store.release(claim, release, (reply) => {
        if (votes) votes.freed |= voter.bit;
        answer(reply);
      });
      return undefined;
    };
    canvass(this, { ask, decide }, done);
  }

  inspect(target: Target, retryUntil: number, done: Done): void {
    canvass(
      this,
      {
        ask: (voter, answer) =>
          this.unlessBehind(voter, () => voter.store.inspect(target, retryUntil, answer)),
        decide: (replies, final) => (final ? mergeStates(this, replies) : undefined),
      },
      done,
    );
  }

  /** Every held lock is on a majority, so the keys of any majority include it. */
  async *scan(glob: string): AsyncIterable<string[]> {
    const causes = new Map<Voter, Error>();
    const found: string[][] = [];
    let scanned = 0;
    await new Promise<void>((resolve, reject) => {
      const scanOne = async (voter: Voter): Promise<void> => {
        for await (const keys of voter.store.scan(glob)) {
          if (scanned >= this.majority) return;
          found.push(keys);
        }
        if (++scanned >= this.majority) resolve();
      };
      for (const voter of this.voters) {
        scanOne(voter).catch((error: unknown) => {
          if (causes.set(voter, toError(error)).size >= this.veto)
            reject(noQuorum(this, (each) => causes.get(each)));
        });
      }
    });
    yield* found;
  }

  heardAt(): number {
    const times = this.voters.map((voter) => voter.shard.heardAt).sort((first, second) => second - first);
    return times[this.majority - 1] as number;
  }

  silence(): Error {
    return noQuorum(this, (voter) =>
      voter.overdueAt <= this.scheduler.clock.now() ? voter.store.silence(voter.ledger) : undefined,
    );
  }

  close(): void {
    this.census.stopped = true;
    for (const voter of this.voters) voter.store.close();
  }

  /** Where all nodes accept the proposal, the token is known to a majority with no second round. A batch shares one. */
  private propose(reserve: number): number {
    let batches = 0;
    for (const voter of this.voters) batches += voter.shard.batches;
    if (reserve > 0 || batches !== this.proposedAt || this.proposal !== this.highestToken) {
      this.proposedAt = batches;
      this.proposal = Math.max(this.highestToken + 1, this.scheduler.runtime.wallNow() * 1000);
      this.highestToken = this.proposal + reserve;
      this.firstBallot = `${this.proposal}/${this.proposal}`;
    }
    return this.proposal;
  }

  private isBehind(voter: Voter): boolean {
    const { shard } = voter;
    if (shard.backlog <= MAX_LAG) return false;
    const ahead = this.voters.filter((other) => 2 * other.shard.backlog + MAX_LAG < shard.backlog);
    // Without a majority that keeps up, only a node that has stopped answering altogether is spared.
    return ahead.length >= this.majority || voter.isDown;
  }

  private unlessBehind(voter: Voter, ask: () => void): Reply | undefined {
    if (this.isBehind(voter)) return BEHIND;
    ask();
    return undefined;
  }

  private notice(standing: Standing): void {
    this.highestToken = Math.max(this.highestToken, standing.token);
    this.census.notice(standing);
    const run = standing.identity.slice(0, standing.identity.indexOf('/'));
    const twins = this.voters.filter((voter) => voter.standing?.identity.startsWith(run));
    if (twins.length < 2) return;
    const addresses = twins.map((voter) => voter.store.address).join(' and ');
    const problem = `nodes must be independent servers, but ${addresses} are the same server, or copies of one.`;
    this.duplicate ??= failed(new LockConfigError(problem), true);
  }
}
