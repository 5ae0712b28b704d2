import type { Timer, Scheduler } from '../../runtime/scheduler.js';
import { quote } from '../../errors.js';
import { failed, type Reply } from '../replies.js';
import type { Done } from '../store.js';
import type { QuorumNode } from './node.js';

export interface Quorum {
  readonly nodes: readonly QuorumNode[];
  readonly majority: number;
  /** This many refusals rule a majority out. */
  readonly blocking: number;
  readonly scheduler: Scheduler;
}

/** By node. Undefined where none has come. */
export type Replies = readonly (Reply | undefined)[];

export interface QuorumCall {
  /** Returns a stand-in for the reply if it does not ask this node. */
  ask(node: QuorumNode, done: Done): Reply | undefined;
  /** Returns the outcome once it is certain. With `final`, a majority has answered and no more replies are awaited. */
  decide(replies: Replies, final: boolean): Reply | undefined;
  /** While the outcome is uncertain, it waits for slow nodes until their operations time out. */
  readonly isPatient?: boolean;
  /** Gets the replies that come after the outcome. */
  late?(node: QuorumNode, reply: Reply): void;
}

export function count(replies: Replies, type: Reply['type']): number {
  let total = 0;
  for (const reply of replies) if (reply?.type === type) total++;
  return total;
}

export function noQuorum(
  { nodes, majority }: Quorum,
  causeOf: (node: QuorumNode) => Error | undefined,
): AggregateError {
  const causes = nodes.flatMap((node) => {
    const cause = causeOf(node);
    return cause ? [new Error(`${node.store.address}: ${quote(cause.message).slice(1, -1)}`, { cause })] : [];
  });
  const details = causes.map((cause) => `; ${cause.message}`).join('');
  return new AggregateError(causes, `no majority, which is ${majority} of ${nodes.length} nodes${details}`);
}

/** Asks all nodes at once and reports as soon as the outcome is certain, so that a silent minority adds no delay. */
export function askAll(
  quorum: Quorum,
  call: QuorumCall,
  done: (outcome: Reply, replies: Replies) => void,
): void {
  const { nodes, majority, blocking, scheduler } = quorum;
  const replies = new Array<Reply | undefined>(nodes.length);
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
    if (failures >= blocking) return finish(undecided(quorum, replies));
    const outcome = call.decide(replies, false);
    if (outcome) return finish(outcome);
    if (answers + failures < (call.isPatient ? nodes.length : majority)) return;
    const delayMs =
      Math.max(0, ...nodes.map((node) => (replies[node.index] ? 0 : node.overdueAt))) -
      quorum.scheduler.clock.now();
    if (delayMs <= 0)
      return finish((answers >= majority && call.decide(replies, true)) || undecided(quorum, replies));
    if (grace) scheduler.set(grace, quorum.scheduler.clock.now() + delayMs);
    else grace = scheduler.after(delayMs, review);
  };

  const record = (node: QuorumNode, reply: Reply): void => {
    replies[node.index] = reply;
    if (reply.type === 'failed') failures++;
    else answers++;
  };

  for (const node of nodes) {
    const standIn = call.ask(node, (reply) => {
      if (decided) return call.late?.(node, reply);
      record(node, reply);
      review();
    });
    if (standIn) record(node, standIn);
  }
  if (answers + failures === nodes.length) grace = scheduler.after(0, review);
}

function undecided(quorum: Quorum, replies: Replies): Reply {
  const refusals = replies.filter((reply) => reply?.type === 'failed' && reply.permanent).length;
  const error = noQuorum(quorum, (node) => {
    const reply = replies[node.index];
    if (reply) return reply.type === 'failed' ? reply.error : undefined;
    return node.overdueAt <= quorum.scheduler.clock.now() ? node.store.silence(node.ledger) : undefined;
  });
  return failed(error, refusals >= quorum.blocking);
}
