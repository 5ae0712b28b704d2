import { type Busy, type Entry, failed, GONE, type Granted, OK, type Reply, type State } from '../replies.js';
import { count, type Quorum, type Replies } from './quorum-call.js';

const DISAGREEMENT = failed(new Error('no majority agrees on the fencing token of the hold to re-enter'));

function ofType<T extends Reply['type']>(replies: Replies, type: T): Extract<Reply, { type: T }>[] {
  return replies.filter((reply): reply is Extract<Reply, { type: T }> => reply?.type === type);
}

/** A grant that a majority does not know by one token yet, and that must be reassigned to one before it is used. */
export interface Unagreed extends Granted {
  readonly unagreed: true;
}

export function decideAcquire(
  { majority, blocking }: Quorum,
  replies: Replies,
  final: boolean,
): Reply | Unagreed | undefined {
  if (count(replies, 'granted') >= majority) return agreeOnToken(ofType(replies, 'granted'), majority, final);
  const busy = count(replies, 'busy');
  if (busy < blocking) {
    const refusal = replies.find(
      (reply) =>
        reply &&
        reply.type !== 'granted' &&
        reply.type !== 'failed' &&
        count(replies, reply.type) >= blocking,
    );
    if (refusal || !final || busy === 0) return refusal;
  }
  return mergeBusy(ofType(replies, 'busy'), majority);
}

function agreeOnToken(grants: Granted[], majority: number, final: boolean): Reply | Unagreed | undefined {
  const reentries = grants.filter((grant) => grant.reenteredToken > 0);
  if (reentries.length >= majority) {
    // A node that granted the first hold late, or missed its reassignment, has another token than the holder.
    const isAgreed = ({ reenteredToken }: Granted): boolean =>
      reentries.filter((other) => other.reenteredToken === reenteredToken).length >= majority;
    return reentries.find(isAgreed) ?? (final ? DISAGREEMENT : undefined);
  }
  // Every earlier token is known to a majority, so the highest of any majority is above them all.
  const highest = grants.reduce((high, grant) => (grant.token > high.token ? grant : high));
  if (reentries.length === 0 && grants.every((grant) => grant.token === highest.token)) return highest;
  return { ...highest, reenteredToken: 0, unagreed: true };
}

function mergeBusy(all: Busy[], majority: number): Busy {
  const idOf = (busy: Busy): string => busy.holder.slice(0, busy.holder.indexOf('",'));
  const winner = all.find((busy) => all.filter((other) => idOf(other) === idOf(busy)).length >= majority);
  return {
    type: 'busy',
    retryMs: Math.min(...all.map((busy) => busy.retryMs)),
    joined: all.some((busy) => busy.joined),
    holder: (winner ?? all[0])?.holder ?? '',
    split: !winner,
  };
}

/** For a renewal, a reassignment or a release. */
export function decideHeld({ majority, blocking }: Quorum, replies: Replies): Reply | undefined {
  if (count(replies, 'ok') >= majority) return OK;
  return count(replies, 'gone') + count(replies, 'conflict') >= blocking ? GONE : undefined;
}

/** The longest lease that a majority may know of. The nodes that did not answer may be part of that majority. */
export function mergeStatus({ nodes, majority }: Quorum, replies: Replies): Reply | undefined {
  const values = ofType(replies, 'ok').map(({ value }) => (value === -1 ? Infinity : value));
  if (values.length < majority) return ofType(replies, 'conflict')[0];
  const held = values.filter((value) => value >= 0).sort((first, second) => second - first);
  if (held.length + nodes.length - values.length < majority) return { type: 'ok', value: -2 };
  const value = held[Math.min(majority, held.length) - 1] ?? -2;
  return { type: 'ok', value: value === Infinity ? -1 : value };
}

export function mergeStates({ nodes, majority }: Quorum, replies: Replies): Reply | undefined {
  const states = ofType(replies, 'state');
  if (states.length < majority) return ofType(replies, 'conflict')[0];
  const sightings = new Map<string, Entry[]>();
  for (const entry of states.flatMap((state) => state.holders)) {
    sightings.set(entry.id, [...(sightings.get(entry.id) ?? []), entry]);
  }
  const holders: Entry[] = [];
  const strays: Entry[] = [];
  for (const seen of sightings.values()) {
    // A hold lasts as long as it has a majority; the nodes that did not answer may be part of it.
    seen.sort((first, second) => second.remainingMs - first.remainingMs);
    const mayHold = seen.length + nodes.length - states.length >= majority;
    (mayHold ? holders : strays).push(seen[Math.min(majority, seen.length) - 1] as Entry);
  }
  const held = new Set(holders.map((holder) => holder.id));
  const longest = states.reduce((most: State, state) =>
    state.waiterCount > most.waiterCount ? state : most,
  );
  const waiters = longest.waiters.filter((waiter) => !held.has(waiter.id));
  const waiterCount = longest.waiterCount - (longest.waiters.length - waiters.length);
  return { type: 'state', holders, strays, waiters, waiterCount, latchCount: 0 };
}
