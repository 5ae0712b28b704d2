import type { Target } from '../kinds.js';
import { reenterName } from './acquire.js';
import type { Call, Outcome, Services, Subject } from './call.js';
import { Hold } from './hold.js';

/** What `hold.reenter` acquires: each of that hold's names, again. */
export class Reentry implements Subject {
  readonly name: string;
  readonly kind: Subject['kind'];
  readonly targets: readonly Target[];
  readonly #hold: Hold;

  constructor({ name, kind, targets }: Omit<Subject, 'acquire'>, hold: Hold) {
    this.name = name;
    this.kind = kind;
    this.targets = targets;
    this.#hold = hold;
  }

  /** Only another branch of the re-entered hold can be in the way, and never that hold itself. */
  readonly waitsFor = (hold: Hold): boolean => {
    let { parent } = hold;
    while (parent && parent.members[0] !== this.#hold.members[0]) parent = parent.parent;
    return parent !== undefined;
  };

  /** It queues for all names in one step, so two branches cannot each have a turn that the other needs. */
  async acquire(services: Services, call: Call): Promise<Outcome> {
    const { members } = this.#hold;
    this.#hold.assertHeld();
    const results = await Promise.allSettled(members.map((member) => reenterName(services, member, call)));
    const holds = results.flatMap((result) =>
      result.status === 'fulfilled' && result.value instanceof Hold ? [result.value] : [],
    );
    for (const result of results) {
      if (result.status === 'fulfilled' && result.value instanceof Hold) continue;
      for (const hold of holds) hold.discard();
      if (result.status === 'rejected') throw result.reason;
      return result.value;
    }
    Hold.tie(holds);
    return holds[members.indexOf(this.#hold)] as Hold;
  }
}
