import type { Clock } from '../../runtime/clock.js';
import type { NodeStatus, QuorumNode } from './node.js';

const MIN_INTERVAL_MS = 100;

/**
 * A node with an empty ledger may have forgotten a hold, so its votes do not count. A client asks the other nodes
 * when every lease that they know of will have ended, and sets that as the end of the quarantine.
 */
export class Quarantine {
  stopped = false;
  private startedAt = -Infinity;
  private known: (string | undefined)[] = [];
  /** What this client has seen itself, which is all that is left if every node forgets at once. */
  private leasesEndAt = 0;

  constructor(
    private readonly nodes: readonly QuorumNode[],
    private readonly majority: number,
    private readonly watchdogMs: number,
    private readonly clock: Clock,
  ) {}

  notice(status: NodeStatus): void {
    if (!status.isUnchecked) {
      this.leasesEndAt = Math.max(this.leasesEndAt, status.leasesEndAt);
    } else if (this.clock.now() - this.startedAt > MIN_INTERVAL_MS || !this.known.includes(status.identity)) {
      this.start();
    }
  }

  start(): void {
    if (this.stopped) return;
    this.startedAt = this.clock.now();
    // A report can only speak for a node that was already empty when the report was asked for.
    const known = (this.known = this.nodes.map((node) => node.status?.identity));
    const reports = new Map<QuorumNode, NodeStatus>();
    for (const node of this.nodes) {
      if (node.isDown && node.queue.unanswered > 0) continue;
      node.store.ping(node.ledger, (reply) => {
        if (reply.type !== 'ok' || !node.status) return;
        this.review(reports.set(node, node.status), known);
      });
    }
  }

  private review(reports: Map<QuorumNode, NodeStatus>, known: (string | undefined)[]): void {
    const { length } = this.nodes;
    const statuses = [...reports.values()];
    const intact = statuses.filter((status) => !status.isUnchecked).length;
    const fresh = intact === 0 && reports.size === length;
    // Any holder's majority includes one of this many intact nodes, or nobody is left to ask.
    const complete = intact > length - this.majority || reports.size === length;
    const othersDown =
      reports.size >= this.majority && this.nodes.every((node) => reports.has(node) || node.isDown);
    const token = Math.max(...statuses.map((status) => status.token));

    for (const [node, { isUnchecked, identity, ageMs }] of reports) {
      const informed = fresh || (complete && known[node.index] === identity);
      // A new set with a node down: no intact node says that it was ever used, and a lease of the usual length has passed.
      const unused = intact === 0 && othersDown && ageMs > this.watchdogMs;
      if (!isUnchecked || !(informed || unused)) continue;
      // A vote from before the restart may belong to an attempt that no other node has seen yet.
      const delayMs = Math.max(this.leasesEndAt - this.clock.now(), fresh ? 0 : this.watchdogMs - ageMs, 0);
      node.store.trust(node.ledger, identity, Math.ceil(delayMs), token);
    }
  }
}
