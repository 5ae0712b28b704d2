import type { Timer, Scheduler } from '../../runtime/scheduler.js';
import { quote } from '../../errors.js';
import { failed, type Reply } from '../replies.js';
import type { Done } from '../store.js';
import type { Voter } from './voter.js';

export interface Quorum {
  readonly voters: readonly Voter[];
  readonly majority: number;
  /** This many refusals rule a majority out. */
  readonly veto: number;
  readonly scheduler: Scheduler;
}

/** By voter. Undefined where none has come. */
export type Replies = readonly (Reply | undefined)[];

export interface Motion {
  /** Returns a stand-in for the reply if it does not ask this voter. */
  ask(voter: Voter, done: Done): Reply | undefined;
  /** Returns the outcome once it is certain. With `final`, a majority has answered and no more replies are awaited. */
  decide(replies: Replies, final: boolean): Reply | undefined;
  /** Gets the replies that come after the outcome. */
  late?(voter: Voter, reply: Reply): void;
}

export function count(replies: Replies, type: Reply['type']): number {
  let total = 0;
  for (const reply of replies) if (reply?.type === type) total++;
  return total;
}

export function noQuorum(
  { voters, majority }: Quorum,
  causeOf: (voter: Voter) => Error | undefined,
): AggregateError {
  const causes = voters.flatMap((voter) => {
    const cause = causeOf(voter);
    return cause
      ? [new Error(`${voter.store.address}: ${quote(cause.message).slice(1, -1)}`, { cause })]
      : [];
  });
  const details = causes.map((cause) => `; ${cause.message}`).join('');
  return new AggregateError(causes, `no majority, which is ${majority} of ${voters.length} nodes${details}`);
}

/** Asks all nodes at once and reports as soon as the outcome is certain, so that a silent minority adds no delay. */
export function canvass(
  quorum: Quorum,
  motion: Motion,
  done: (outcome: Reply, replies: Replies) => void,
): void {
  const { voters, majority, veto, scheduler } = quorum;
  const replies = new Array<Reply | undefined>(voters.length);
  let answers = 0;
  let failures = 0;
  let decided = false;
  let grace: Timer | undefined;

  const finish = (outcome: Reply): void => {
    decided = true;
    if (grace) scheduler.clear(grace);
    done(outcome, replies);
  };

  const review = (): void => {
    if (failures >= veto) return finish(undecided(quorum, replies));
    const outcome = motion.decide(replies, false);
    if (outcome) return finish(outcome);
    if (answers + failures < majority) return;
    const delayMs =
      Math.max(0, ...voters.map((voter) => (replies[voter.index] ? 0 : voter.overdueAt))) -
      quorum.scheduler.clock.now();
    if (delayMs <= 0)
      return finish((answers >= majority && motion.decide(replies, true)) || undecided(quorum, replies));
    if (grace) scheduler.set(grace, quorum.scheduler.clock.now() + delayMs);
    else grace = scheduler.after(delayMs, review);
  };

  const record = (voter: Voter, reply: Reply): void => {
    replies[voter.index] = reply;
    if (reply.type === 'failed') failures++;
    else answers++;
  };

  for (const voter of voters) {
    const standIn = motion.ask(voter, (reply) => {
      if (decided) return motion.late?.(voter, reply);
      record(voter, reply);
      review();
    });
    if (standIn) record(voter, standIn);
  }
  if (answers + failures === voters.length) grace = scheduler.after(0, review);
}

function undecided(quorum: Quorum, replies: Replies): Reply {
  const refusals = replies.filter((reply) => reply?.type === 'failed' && reply.permanent).length;
  const error = noQuorum(quorum, (voter) => {
    const reply = replies[voter.index];
    if (reply) return reply.type === 'failed' ? reply.error : undefined;
    return voter.overdueAt <= quorum.scheduler.clock.now() ? voter.store.silence(voter.ledger) : undefined;
  });
  return failed(error, refusals >= quorum.veto);
}
