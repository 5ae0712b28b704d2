import { Mutex } from 'async-mutex';
import type { Engine } from '../engine/engine.js';
import { Refusal } from '../engine/failures.js';
import { waitLocally } from '../engine/local-wait.js';
import type { Terms } from '../engine/terms.js';

/** Lets parallel branches of one owner in one at a time. It is over once its holder and every branch have left. */
export class Turn {
  private mutex: Mutex | undefined;
  private present = 1;

  constructor(private readonly onOver?: () => void) {}

  /** Resolves to the branch's own turn, within which its branches take theirs. */
  async take(engine: Engine, name: string, terms: Terms, nested: boolean): Promise<Turn | Refusal> {
    const mutex = (this.mutex ??= new Mutex());
    const contended = mutex.isLocked();
    if (contended && terms.once) return new Refusal();
    this.present++;
    const promise = mutex.acquire().then(
      (release) =>
        new Turn(() => {
          release();
          this.leave();
        }),
    );
    return contended
      ? waitLocally(engine, { name, terms, promise, nested, discard: (turn) => turn.leave() })
      : promise;
  }

  join(): this {
    this.present++;
    return this;
  }

  leave(): void {
    if (--this.present === 0) this.onOver?.();
  }
}
