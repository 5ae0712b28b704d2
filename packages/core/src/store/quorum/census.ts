import type { Clock } from '../../runtime/clock.js';
import type { Identity } from '../claim.js';
import type { Standing, Voter } from './voter.js';

const MIN_INTERVAL_MS = 100;

/**
 * A node with an empty ledger may have forgotten a hold, so its votes count only once somebody vouches for it,
 * and then only from when every lease that the other nodes know of will have ended.
 */
export class Census {
  stopped = false;
  private startedAt = -Infinity;
  private known: (string | undefined)[] = [];
  /** What this client has seen itself, which is all that is left if every node forgets at once. */
  private rememberedHorizon = 0;

  constructor(
    private readonly voters: readonly Voter[],
    private readonly majority: number,
    private readonly identity: Identity,
    private readonly watchdogMs: number,
    private readonly clock: Clock,
  ) {}

  notice(standing: Standing): void {
    if (!standing.blank) {
      this.rememberedHorizon = Math.max(this.rememberedHorizon, standing.horizon);
    } else if (
      this.clock.now() - this.startedAt > MIN_INTERVAL_MS ||
      !this.known.includes(standing.identity)
    ) {
      this.start();
    }
  }

  start(): void {
    if (this.stopped) return;
    this.startedAt = this.clock.now();
    // A report can only speak for a node that was already blank when the report was asked for.
    const known = (this.known = this.voters.map((voter) => voter.standing?.identity));
    const reports = new Map<Voter, Standing>();
    for (const voter of this.voters) {
      if (voter.isDown && voter.shard.backlog > 0) continue;
      voter.store.ping(voter.ledger, this.identity.nextId(), (reply) => {
        if (reply.type !== 'ok' || !voter.standing) return;
        this.review(reports.set(voter, voter.standing), known);
      });
    }
  }

  private review(reports: Map<Voter, Standing>, known: (string | undefined)[]): void {
    const { length } = this.voters;
    const standings = [...reports.values()];
    const witnesses = standings.filter((standing) => !standing.blank).length;
    const fresh = witnesses === 0 && reports.size === length;
    // Any holder's majority includes one of this many witnesses, or nobody is left to ask.
    const complete = witnesses > length - this.majority || reports.size === length;
    const othersDown =
      reports.size >= this.majority && this.voters.every((voter) => reports.has(voter) || voter.isDown);
    const token = Math.max(...standings.map((standing) => standing.token));

    for (const [voter, { blank, identity, ageMs }] of reports) {
      const informed = fresh || (complete && known[voter.index] === identity);
      // A new set with a node down: no witness says that it was ever used, and a lease of the usual length has passed.
      const unused = witnesses === 0 && othersDown && ageMs > this.watchdogMs;
      if (!blank || !(informed || unused)) continue;
      // A vote from before the restart may belong to an attempt that no other node has seen yet.
      const delayMs = Math.max(
        this.rememberedHorizon - this.clock.now(),
        fresh ? 0 : this.watchdogMs - ageMs,
        0,
      );
      voter.store.vouch(voter.ledger, identity, Math.ceil(delayMs), token, () => undefined);
    }
  }
}
