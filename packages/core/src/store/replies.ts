import type { HolderInfo, LockKind } from '../api.js';
import type { Kind } from '../kinds.js';
import { ownerOfSimpleId } from './request.js';

export interface Granted {
  readonly type: 'granted';
  readonly token: number;
  /** How many tokens after `token` belong to this grant. */
  readonly reserved: number;
  /** The token of the hold that was re-entered, or 0. */
  readonly reenteredToken: number;
}

export interface Busy {
  readonly type: 'busy';
  /** When the lock may come free with no message. */
  readonly retryMs: number;
  /** The request was not in the queue before. */
  readonly joined: boolean;
  /** An undecoded entry, or a latch's round. */
  readonly holder: string;
  /** Some nodes of a quorum granted it, so the rival may have failed too. */
  readonly split?: boolean;
}

export interface Failed {
  readonly type: 'failed';
  readonly error: Error;
  /** Trying again cannot help. Otherwise the operation may or may not have run. */
  readonly permanent: boolean;
  /** It was never sent, or the store is still listening, and will undo it if it runs after its release. */
  readonly needsNoUndo?: true;
}

export interface Entry extends HolderInfo {
  readonly id: string;
}

export interface State {
  readonly type: 'state';
  readonly holders: Entry[];
  readonly waiters: Entry[];
  readonly waiterCount: number;
  readonly latchCount: number;
  /** Where the next page begins, if there is one. */
  readonly cursor?: string | undefined;
  /** Holds that only a minority of a quorum knows. */
  readonly strays?: Entry[];
}

export type Reply =
  | Granted
  | Busy
  | Failed
  | State
  | { readonly type: 'ok'; readonly value: number }
  | { readonly type: 'gone' }
  | { readonly type: 'deadlock' }
  | { readonly type: 'conflict'; readonly user: string };

export const OK: Reply = { type: 'ok', value: 0 };
export const GONE: Reply = { type: 'gone' };

const PASSING =
  /\b(LOADING|BUSY|READONLY|MASTERDOWN|NOREPLICAS|CLUSTERDOWN|TRYAGAIN)\b|max number of clients|non local key|cluster is down/;
/** Envoy words its refusal with no error code. Its other errors have none either, and those do pass. */
const REFUSAL = /^(unsupported command|ERR|NOAUTH|WRONGPASS|NOPERM|DENIED|OOM|MISCONF|CROSSSLOT|WRONGTYPE)\b/;

/** Whether a command failed because its slot is moving to another node. */
export function isMigrating(error: Error): boolean {
  return /TRYAGAIN|Too many Cluster redirections/.test(error.message);
}

/** Whether a command failed because its keys are in several slots. Some proxies put `ERR` before the code. */
export function spansSlots(error: Error): boolean {
  return /^(ERR )?CROSSSLOT\b/.test(error.message);
}

/** Whether a command failed because the server is no longer the primary. */
export function isDemoted(error: Error): boolean {
  return error.message.includes('READONLY');
}

/** Whether the server itself turned a whole command down, for a reason that will last. */
export function isRefusal(error: Error): boolean {
  return REFUSAL.test(error.message) && !PASSING.test(error.message);
}

export function failed(error: Error, permanent = false): Failed {
  return { type: 'failed', error, permanent };
}

/** For an attempt that was never sent, because nobody wanted it any more. */
export const DROPPED: Failed = {
  ...failed(new Error('the attempt was given up before it was sent')),
  needsNoUndo: true,
};

type RawEntry = [id: string, token: string, since: string, remaining: string, count: string, info: string];
type RawInfo = [
  kind: LockKind,
  permits: number,
  limit: number,
  host: string,
  pid: number,
  label?: string,
  owner?: string,
];

function toEntry([id, token, since, remaining, count, info]: RawEntry, asked: Kind): Entry {
  const [kind, permits, , host, pid, label, owner] = info === '' ? [] : (JSON.parse(info) as RawInfo);
  return {
    id,
    kind: kind ?? asked.name,
    owner: owner ?? (asked.stores === 'id' ? ownerOfSimpleId(id) : id.replace(/~$/, '')),
    host,
    pid,
    label: label === '' ? undefined : label,
    permits: permits ?? 1,
    since: since === '' ? undefined : Number(since),
    remainingMs: remaining === '-1' ? Infinity : Number(remaining),
    fencingToken: Number(token) || undefined,
    holdCount: token === '0' ? 0 : Number(count),
  };
}

export function holderOf(busy: Busy, kind: Kind): Entry | undefined {
  return busy.holder.startsWith('[') ? toEntry(JSON.parse(busy.holder) as RawEntry, kind) : undefined;
}

const NINE = '9'.charCodeAt(0);
let lastLine = '0';
let lastGrant: Granted = { type: 'granted', token: 0, reserved: 0, reenteredToken: 0 };

/** Decodes one line of the script's reply. */
export function decode(line: string, kind: Kind, reserve: number): Reply {
  if (line === 'ok') return OK;
  if (line.charCodeAt(0) <= NINE) {
    // The free names of a batch share a token, and parsing it is the dearest part of a reply.
    if (line !== lastLine || reserve !== lastGrant.reserved) {
      lastLine = line;
      lastGrant = { type: 'granted', token: Number(line), reserved: reserve, reenteredToken: 0 };
    }
    return lastGrant;
  }
  const space = line.indexOf(' ');
  const rest = line.slice(space + 1);
  switch (space < 0 ? line : line.slice(0, space)) {
    case 'ok':
      return { type: 'ok', value: Number(rest) };
    case 'gone':
      return GONE;
    case 'granted': {
      const [token, reserved, reenteredToken] = rest.split(' ');
      return {
        type: 'granted',
        token: Number(token),
        reserved: Number(reserved),
        reenteredToken: Number(reenteredToken),
      };
    }
    case 'busy': {
      const end = rest.indexOf(' ');
      return {
        type: 'busy',
        retryMs: Number(rest.slice(0, end)),
        joined: rest[end + 1] === '1',
        holder: rest.slice(end + 3),
      };
    }
    case 'state':
      return decodeState(rest, kind);
    case 'deadlock':
      return { type: 'deadlock' };
    case 'conflict':
      return { type: 'conflict', user: rest };
    default:
      return rest.includes('WRONGTYPE')
        ? { type: 'conflict', user: 'data' }
        : failed(new Error(rest), !PASSING.test(rest));
  }
}

function decodeState(json: string, kind: Kind): Reply {
  try {
    const [holders, waiters, waiterCount, latchCount, cursor] = JSON.parse(json) as [
      RawEntry[],
      RawEntry[],
      number,
      number,
      string?,
    ];
    const entries = (raw: RawEntry[]): Entry[] => raw.map((entry) => toEntry(entry, kind));
    return {
      type: 'state',
      holders: entries(holders),
      waiters: entries(waiters),
      waiterCount,
      latchCount,
      cursor,
    };
  } catch {
    return { type: 'conflict', user: 'data' };
  }
}

/** Joins the pages of one lock's state, in which entries may repeat. `first` is the last reply to the empty cursor. */
export function joinPages(first: State, later: State[]): State {
  if (later.length === 0) return first;
  const distinct = (side: 'holders' | 'waiters'): Entry[] => [
    ...new Map([first, ...later].flatMap((page) => page[side]).map((entry) => [entry.id, entry])).values(),
  ];
  const holders = distinct('holders').sort((one, other) => (one.since ?? 0) - (other.since ?? 0));
  const waiters = distinct('waiters');
  return {
    ...first,
    holders,
    waiters,
    waiterCount: first.waiterCount + waiters.length - first.waiters.length,
  };
}
