import prettyMs from 'pretty-ms';
import type { LockInfo, WaiterInfo } from 'redlatch';
import { printLine, printTable } from '../output.js';

const PARTY_COLUMNS = ['OWNER', 'HOST', 'PID', 'LABEL', 'AGE'];
const cell = (value: string | number | undefined): string => String(value ?? '-');

function duration(ms: number): string {
  return ms === Infinity ? 'no expiry' : prettyMs(Math.max(0, ms), { unitCount: 2, secondsDecimalDigits: 0 });
}

function partyCells({ owner, host, pid, label, since }: WaiterInfo): string[] {
  return [owner, host, pid, label, since && duration(Date.now() - since)].map(cell);
}

function kindCell({ kind, count }: LockInfo): string {
  return count === undefined ? cell(kind) : `${cell(kind)} (${cell(count)} to go)`;
}

/** One row for each holder, or one for a name that has none. */
export function printLocks(locks: readonly LockInfo[]): void {
  const rows = locks.flatMap((lock) => {
    const holders = lock.holders.map((holder) => [...partyCells(holder), duration(holder.remainingMs)]);
    const nobody = [...PARTY_COLUMNS.map(() => '-'), '-'];
    return (holders.length > 0 ? holders : [nobody]).map((holder) => [
      lock.name,
      kindCell(lock),
      ...holder,
      cell(lock.waiterCount),
    ]);
  });
  if (rows.length === 0) printLine('No locks are held.');
  else printTable([['NAME', 'KIND', ...PARTY_COLUMNS, 'LEFT', 'WAITERS'], ...rows]);
}

export function printLock(lock: LockInfo): void {
  const { name, kind, holders, waiters, waiterCount } = lock;
  if (kind === undefined) {
    printLine(`${name}: free`);
    return;
  }
  printLine(`${name}: ${kindCell(lock)}, ${cell(holders.length)} holding, ${cell(waiterCount)} waiting`);
  const start = (state: string, party: WaiterInfo): string[] => [
    state,
    party.kind,
    cell(party.permits),
    ...partyCells(party),
  ];
  const rows = [
    ...holders.map((holder) => [
      ...start('holds', holder),
      ...[duration(holder.remainingMs), holder.holdCount, holder.fencingToken].map(cell),
    ]),
    ...waiters.map((waiter) => start('waits', waiter)),
  ];
  if (rows.length > 0) {
    printTable([['STATE', 'KIND', 'PERMITS', ...PARTY_COLUMNS, 'LEFT', 'COUNT', 'TOKEN'], ...rows]);
  }
}
