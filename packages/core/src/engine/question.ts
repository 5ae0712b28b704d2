import type { Target } from '../kinds.js';
import { failed, type Reply } from '../store/replies.js';
import type { Done } from '../store/store.js';
import type { Engine } from './engine.js';
import type { Timer } from '../runtime/scheduler.js';

/** Bounds the wait for one reply: `done` gets a failure once Redis has been silent for too long. */
export class Question implements Timer {
  position = -1;
  constructor(
    private readonly engine: Engine,
    private readonly target: Target,
    private done: Done | undefined,
    time = engine.clock.now(),
  ) {
    engine.work.begin();
    engine.scheduler.set(this, time + engine.patienceMs);
  }

  readonly answer = (reply: Reply): void => {
    const { done, engine } = this;
    if (!done) return;
    this.done = undefined;
    engine.scheduler.clear(this);
    done(reply);
    engine.work.end();
  };

  fire(time: number): void {
    const { store, scheduler, patienceMs } = this.engine;
    // A server that is working through a backlog is not silent.
    const due = Math.max(store.heardAt(this.target) + patienceMs, scheduler.listenUntil);
    if (due > time) scheduler.set(this, due);
    else this.answer(failed(store.silence(this.target)));
  }
}
