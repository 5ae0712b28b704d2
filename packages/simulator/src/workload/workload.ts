import { inspect } from 'node:util';
import { type AnyLock, kindsOn, type Random, type Target } from '@redlatch/chaos';
import type { Client, Deployment } from '../deployment.js';

/** The chaos run has every kind on any deployment that keeps its data, as the simulated servers do. */
const KINDS = kindsOn('cluster');

export type Subject = Target & { kind: string };

/** What the callers of one run share: their names, and the count of those that are still at work. */
export class Workload {
  /** For each name that was asked for, a way for any client to reach its lock. */
  readonly locksUsed = new Map<string, (client: Client) => AnyLock>();
  /** Until then, a lock may rightly be taken for a ticket that nobody adopted. */
  ticketsExpireAt = 0;
  private readonly tasks = new Map<Client, number>();

  constructor(readonly deployment: Deployment) {}

  get isCalm(): boolean {
    return this.deployment.world.now >= this.deployment.plan.calmAt;
  }

  /** The living clients that still have a task. */
  get unfinished(): Client[] {
    return this.deployment.living.filter((client) => (this.tasks.get(client) ?? 0) > 0);
  }

  /** Starts a task in the client's process, outside any lock. */
  spawn(client: Client, task: () => Promise<unknown>): void {
    const { host } = client;
    const count = (step: number): unknown => this.tasks.set(client, (this.tasks.get(client) ?? 0) + step);
    const fail = (error: unknown): void =>
      this.deployment.record({
        type: 'error',
        worker: host.name,
        at: host.world.now,
        message: inspect(error),
      });
    count(1);
    host.after(0, () => {
      void task()
        .catch(fail)
        .finally(() => count(-1));
    });
  }

  /** Draws a lock of the given kind. */
  subject(client: Client, kind: string, random: Random): Subject {
    const make = KINDS[kind];
    if (!make) throw new Error(`There is no kind of lock called ${kind}`);
    const pick = (family: string): string => `${family}:${random.between(1, this.deployment.plan.names)}`;
    const target = make(client.locks, pick, random);
    for (const name of target.claim.names) {
      // Either side of a read-write lock shows only its own holders.
      this.locksUsed.set(`${name} (${kind})`, ({ locks }) => make(locks, () => name, random).getLock());
    }
    return { ...target, kind };
  }
}
