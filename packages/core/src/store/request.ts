import { hostname } from 'node:os';
import type { WaiterInfo } from '../api.js';
import type { Kind, Target } from '../kinds.js';

/** Enough to name a lease or a waiter to Redis. Once it has been made, only the store writes these fields. */
export interface LeaseRef {
  readonly target: Target;
  id: string;
  /** Set once nobody here wants it any more. An attempt that is not sent yet then need not be. */
  released?: Release | undefined;
  /** The slot queue through which Redis has answered that release. */
  freedBy?: object | undefined;
  votes?: Votes | undefined;
}

/** A request for one lock, from its first attempt to its release. */
export interface LeaseRequest extends LeaseRef {
  /** The number in its first id. */
  readonly serial: number;
  /** Undefined when the request is its own owner. */
  readonly owner: string | undefined;
  readonly label: string | undefined;
  /** What the Lua module reads and stores about the caller. */
  readonly info: string;
  readonly leaseMs: number;
  /**
   * `wait` joins the queue in Redis. `reenter` succeeds only while the owner still holds the lock. `heal` puts a
   * quorum's lease back on a node that lacks it.
   */
  readonly intent: 'try' | 'wait' | 'reenter' | 'heal';
  /** Redis may let it re-enter. No other may: after a local hand-over, Redis still shows the first holder's owner. */
  readonly mayHold: boolean;
}

export interface Release {
  /** How long the lock stays taken. */
  readonly keepMs: number;
  /** When its holder let go. Undefined if it never had one. */
  readonly releasedAt?: number;
  /** It is sent again after a passing failure until this time, even if its caller has been told of a timeout. */
  readonly retryUntil: number;
  /** Somebody else's hold is being removed. */
  readonly forced?: true;
}

/** What a quorum remembers of one request. */
export interface Votes {
  /** Its place in every node's queue. */
  readonly rank: number;
  /** One bit for each node that may know of it. */
  asked: number;
  /** One bit for each node that has answered its release. */
  freed: number;
  /** One bit for each node whose grant came while its release was on its way. It gets a second release. */
  crossed: number;
  /** One bit for each node whose vote it has given back, and not won again. The yield may still be on its way. */
  yielded: number;
  /** Stands for the attempt that is being counted, or has won. */
  standing?: object | undefined;
  /** The holder's token and, after a local hand-over, info. */
  token: number;
  info?: string;
}

/** For a request that ends with no release of its own. */
export const ENDED_SILENTLY: Release = { keepMs: 0, retryUntil: 0 };

/** The id and the description that this client gives of itself in Redis. */
export class Identity {
  private readonly process = `${JSON.stringify(hostname())},${process.pid}`;
  private readonly plainInfos = new Map<Kind, string>();
  /** The number in the latest id. */
  serial = 0;

  constructor(readonly clientId: string) {}

  nextId(): string {
    return `${this.clientId}:${++this.serial}`;
  }

  made(id: string): boolean {
    return id.startsWith(this.clientId);
  }

  /** Where Redis keeps nothing but the id, a named owner goes there. */
  leaseId(target: Target, owner: string | undefined): string {
    return owner !== undefined && target.kind.stores === 'id' ? `${this.nextId()}|${owner}` : this.nextId();
  }

  /** Stored format: the JSON array [kind, permits, limit, host, pid, label, owner]. */
  info(target: Target, permits: number, label: string | undefined, owner: string | undefined): string {
    const { kind, limit } = target;
    if (kind.stores === 'nothing') return '';
    if (limit !== undefined || label !== undefined || owner !== undefined) {
      const ownerField = owner === undefined ? '' : `,${JSON.stringify(owner)}`;
      return `["${kind.name}",${permits},${limit ?? 1},${this.process},${JSON.stringify(label ?? '')}${ownerField}]`;
    }
    let info = this.plainInfos.get(kind);
    if (info === undefined) this.plainInfos.set(kind, (info = `["${kind.name}",1,1,${this.process}]`));
    return info;
  }
}

export function ownerOfSimpleId(id: string): string {
  return /^[\w-]{12}:\d+\|(.+)$/s.exec(id)?.[1] ?? id;
}

/** A caller in this process, as `inspect()` would show it. */
export function describeRequest({ target, owner, id, label }: LeaseRequest, since: number): WaiterInfo {
  return {
    kind: target.kind.name,
    owner: owner ?? id,
    host: hostname(),
    pid: process.pid,
    label,
    permits: 1,
    since,
  };
}
