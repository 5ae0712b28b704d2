import { hostname } from 'node:os';
import type { Kind, Target } from '../kinds.js';

/** One caller's request for one lock, from its first attempt to its release. Redis knows it by `id`. */
export interface Claim {
  readonly target: Target;
  id: string;
  /** Undefined when the claim is its own owner. */
  readonly owner: string | undefined;
  readonly label: string | undefined;
  /** What the Lua module reads and stores about the caller. */
  info: string;
  readonly leaseMs: number;
  /** `wait` joins the queue in Redis; `reenter` succeeds only while the owner still holds the lock;
   * `heal` puts a quorum's hold back on a node. */
  readonly intent: 'try' | 'wait' | 'reenter' | 'heal';
  /** Redis may let it re-enter. No other claim may: a grant that was passed on still bears its first owner's name. */
  readonly mayHold: boolean;
  /** Kept by a quorum. */
  votes: Votes | undefined;
}

export interface Votes {
  /** The claim's place in every node's queue. */
  readonly rank: number;
  /** One bit for each node that may know of the claim. */
  asked: number;
  released: boolean;
  /** One bit for each node that has answered the release. */
  freed: number;
  /** The token that the holder has. */
  token: number;
}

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

  /** A simple lock stores nothing but its id, so a named owner goes there. */
  claimId(target: Target, owner: string | undefined): string {
    return owner !== undefined && target.kind.module === 'simple'
      ? `${this.nextId()}|${owner}`
      : this.nextId();
  }

  /** Stored format: the JSON array [kind, permits, limit, host, pid, label, owner]. */
  info(target: Target, permits: number, label: string | undefined, owner: string | undefined): string {
    const { kind, limit } = target;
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
