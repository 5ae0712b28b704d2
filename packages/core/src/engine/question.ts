import type { Target } from '../kinds.js';
import { failed, type Reply } from '../store/replies.js';
import type { Done } from '../store/store.js';
import { now } from './clock.js';
import type { Engine } from './engine.js';
import type { Alarm } from './watchdog.js';

/** Bounds the wait for one reply: `done` gets a failure once Redis has been silent for too long. */
export class Question implements Alarm {
  position = -1;
  constructor(
    private readonly engine: Engine,
    private readonly target: Target,
    private done: Done | undefined,
    time = now(),
  ) {
    engine.work.begin();
    engine.watchdog.set(this, time + engine.patienceMs);
  }

  readonly answer = (reply: Reply): void => {
    const { done, engine } = this;
    if (!done) return;
    this.done = undefined;
    engine.watchdog.clear(this);
    done(reply);
    engine.work.end();
  };

  ring(time: number): void {
    const { store, watchdog, patienceMs } = this.engine;
    // A server that is working through a backlog is not silent.
    const due = Math.max(store.heardAt(this.target) + patienceMs, watchdog.listenUntil);
    if (due > time) watchdog.set(this, due);
    else this.answer(failed(store.silence(this.target)));
  }
}
