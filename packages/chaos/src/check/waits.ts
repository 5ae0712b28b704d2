import type { Span } from '../history.js';
import { WATCHDOG_MS } from '../plan.js';
import { append, DATA_LOSS } from './model.js';
import type { Call, Finding, Held, History } from './model.js';

/** Allows for a starved machine. */
const LATENESS_MS = 3000;
/** For a call without a deadline. Well above several dead holders and dead waiters, one after another. */
const PATIENCE_MS = 30_000;
/** Several rounds of all the callers of a name. A waiter that sees more holders than this has been passed over. */
const LONGEST_QUEUE = 200;

/** How long each call waited while its process could run and, unless it has a deadline, the servers were whole. */
export function* waits(history: History): Iterable<[Call, number]> {
  const exits = new Map(history.all('exit').map(({ worker, at }) => [worker, at]));
  const outages = history.all('fault').filter(({ lane }) => lane === 'servers');
  const partitions = history.all('fault').filter(({ name }) => name === 'partition');
  const stops = new Map<string, Span[]>();
  for (const stop of history.all('stopped')) append(stops, stop.worker, stop);

  for (const call of history.calls.values()) {
    const wait = {
      from: call.askedAt,
      to: call.valid?.from ?? call.endedAt ?? exits.get(call.worker) ?? Infinity,
    };
    const stoppedMs = timeWithin(wait, stops.get(call.worker) ?? []);
    // A call that is cut off keeps trying for a lease, and only then reports the outage.
    const cuts =
      call.outcome === 'unavailable' ? partitions.filter(({ target }) => target === call.worker) : [];
    const outageMs = call.limitMs === undefined ? timeWithin(wait, [...outages, ...cuts]) : 0;
    yield [call, wait.to - wait.from - stoppedMs - outageMs];
  }
}

function timeWithin(wait: Span, spans: Span[]): number {
  return spans.reduce(
    (ms, { from, to }) => ms + Math.max(0, Math.min(to, wait.to) - Math.max(from, wait.from)),
    0,
  );
}

/** A slow queue is not a stuck one: each holder that was served meanwhile may take a lease. */
function queueAllowance({ claim, askedAt, valid, endedAt }: Call, holds: Map<string, Held[]>): number {
  const until = valid?.from ?? endedAt ?? Infinity;
  const served = claim.names
    .flatMap((name) => holds.get(name) ?? [])
    .filter((hold) => hold.valid.from > askedAt && hold.valid.from < until).length;
  return served <= LONGEST_QUEUE ? served * WATCHDOG_MS : 0;
}

export function* checkWaits(history: History, holds: Map<string, Held[]>): Iterable<Finding> {
  const hung = new Set(history.all('exit').flatMap(({ worker, hung }) => (hung ? [worker] : [])));
  for (const worker of hung)
    yield { kind: 'stuck-waiter', detail: `${worker} did not finish after the faults` };

  for (const [call, waitedMs] of waits(history)) {
    const { id, worker, claim, limitMs, askedAt, valid, outcome } = call;
    const late =
      limitMs === undefined
        ? waitedMs > PATIENCE_MS && waitedMs > PATIENCE_MS + queueAllowance(call, holds)
        : waitedMs > limitMs + LATENESS_MS;
    if (!late && !(hung.has(worker) && !valid && !outcome)) continue;
    yield {
      kind: 'stuck-waiter',
      detail:
        `${claim.names.join()}: ${claim.kind} ${id} (asked ${askedAt.toFixed(1)}) ` +
        `waited ${waitedMs.toFixed(0)} ms, with a limit of ${limitMs ?? 'none'}`,
    };
  }
}

/** A wait may return only once enough `countDown` calls have begun, or once the latch can have expired. */
export function* checkLatches(history: History): Iterable<Finding> {
  const latches = new Map(history.all('latch').map((latch) => [latch.name, latch]));
  const countDowns = new Map<string, number[]>();
  for (const { name, at } of history.all('countDown')) append(countDowns, name, at);

  for (const { id, claim, outcome, endedAt = Infinity } of history.calls.values()) {
    const latch = outcome === 'opened' && latches.get(claim.names.join());
    if (!latch || endedAt >= latch.at + latch.ttlMs) continue;
    const begun = (countDowns.get(latch.name) ?? []).filter((at) => at < endedAt).length;
    if (begun >= latch.count) continue;
    const forgotten = history.all('dataLoss').some(({ from, to }) => latch.at <= to && from <= endedAt);
    yield {
      kind: 'early-latch',
      detail: `${latch.name}: ${id} passed at ${endedAt.toFixed(1)}, after ${begun} of ${latch.count}`,
      excuse: forgotten ? DATA_LOSS : undefined,
    };
  }
}
