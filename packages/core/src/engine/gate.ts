import type { Reply } from '../store/replies.js';
import { List } from '../runtime/list.js';
import { Lease } from './lease.js';
import type { Lane } from './lane.js';
import type { Waiter } from './waiter.js';

/** The most callers that one grant is passed on to. */
const MAX_PASSES = 64;
/** Moving the lock to another process costs two round trips, so a grant serves the backlog a few times over. */
const ROUNDS = 3;

/** Lets one of a process's callers for a mutex go to Redis, and queues the others in memory. */
export class Gate {
  /**
   * A plain queue, because async-mutex cannot drop one waiter that gives up nor show the next one,
   * and would add promises to each hand-over.
   */
  queue: List<Waiter> | undefined = undefined;
  private pauseMs = 0;

  constructor(
    private readonly lane: Lane,
    /** The caller that contends or holds, or a pause that gives other processes their chance. */
    public occupant: Waiter | Lease | 'pause' | undefined,
    /** Since when this process has kept the lock to itself. */
    public streakStart: number,
  ) {}

  get grant(): Lease | undefined {
    return this.occupant instanceof Lease ? this.occupant : undefined;
  }

  get contender(): Waiter | undefined {
    return this.occupant instanceof Lease || this.occupant === 'pause' ? undefined : this.occupant;
  }

  get waiting(): number {
    return this.queue?.size ?? 0;
  }

  /** Returns whether the waiter may contend now. If not, it is queued. */
  admit(waiter: Waiter): boolean {
    this.occupant ??= waiter;
    if (this.occupant === waiter || (this.occupant === 'pause' && !this.holdsBack(waiter))) return true;
    (this.queue ??= new List()).push(waiter);
    return false;
  }

  /** A pause spares callers whose wait it would use up, since the lock may well be free. */
  holdsBack({ claim, options }: Waiter): boolean {
    return this.occupant === 'pause' && claim.intent === 'wait' && options.waitMs > 2 * this.pauseMs;
  }

  /** The caller that will contend when `waiter` has left, if the lock has a queue in Redis. */
  successorOf(waiter: Waiter): Waiter | undefined {
    return this.occupant === waiter && this.lane.target.kind.module === 'lock'
      ? this.queue?.first
      : undefined;
  }

  reserveFor(waiter: Waiter): number {
    // Redis knows a passed grant by its first owner for a while, so that must be a name that nobody can re-enter with.
    const { target, owner } = waiter.claim;
    const passes = this.occupant === waiter && target.kind.module === 'lock' && owner === undefined;
    return passes ? Math.min(ROUNDS * this.waiting, MAX_PASSES) : 0;
  }

  won(waiter: Waiter, grant: Lease): void {
    const { occupant } = this;
    const { intent, target } = waiter.claim;
    // A named owner does not queue here, but must stand aside for Java like any other caller.
    if (occupant === waiter || (!occupant && target.kind.module === 'redisson' && intent === 'wait')) {
      this.occupant = grant;
    } else if (occupant instanceof Lease && occupant.owner !== grant.owner) {
      // Redis granted what a caller here believes it holds.
      occupant.verify();
    }
  }

  /** Passes the grant to the next caller, if it may be. */
  pass(grant: Lease, time: number): boolean {
    const successor = this.queue?.first;
    if (!successor || this.occupant !== grant || !grant.passTo(successor, time)) return false;
    successor.inherit(grant);
    return true;
  }

  /** The grant's release has just been sent. Returns what to call with the reply, if the gate waits for it. */
  vacate(grant: Lease): ((reply: Reply) => void) | undefined {
    if (this.occupant !== grant) return undefined;
    const { engine, target } = this.lane;
    if (target.kind.module === 'lock') {
      // The next attempt joins the release's batch, and the queue in Redis puts it behind the other processes.
      this.lane.knownBusy = true;
      this.open();
      return undefined;
    }
    this.occupant = 'pause';
    this.pauseMs = 0;
    return (reply) => {
      this.pauseMs = engine.backOff.pauseMs(
        target,
        reply,
        this.streakStart,
        engine.clock.now(),
        engine.wakeups,
      );
      if (this.pauseMs === 0) this.resume();
      else engine.scheduler.after(this.pauseMs, () => this.resume());
    };
  }

  open(): void {
    const { lane } = this;
    this.occupant = undefined;
    while (this.queue?.first && !lane.engine.admits(this.queue.first.options)) this.queue.first.interrupt();
    const successor = (this.occupant = this.queue?.first);
    if (!successor) return lane.disposeIfIdle();
    this.queue?.remove(successor);
    lane.contend(successor, this.lane.engine.clock.now());
  }

  private resume(): void {
    this.occupant = undefined;
    this.lane.attemptAll();
    this.open();
  }
}
