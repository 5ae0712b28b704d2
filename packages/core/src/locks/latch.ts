import type { CountDownLatch, WaitOptions } from '../api.js';
import { parse, schemas } from '../config.js';
import type { Engine } from '../engine/engine.js';
import { toTerms } from '../engine/terms.js';
import { LockTimeoutError } from '../errors.js';
import { KINDS, type Target } from '../kinds.js';
import type { ServerStore } from '../store/server-store.js';
import type { Done } from '../store/store.js';
import type { Services } from './call.js';
import { query } from './inspect.js';

export class Latch implements CountDownLatch {
  readonly #engine: Engine<ServerStore>;
  readonly #target: Target;
  readonly #ownership: Services['ownership'];

  constructor(
    engine: Engine<ServerStore>,
    ownership: Services['ownership'],
    readonly name: string,
  ) {
    this.#engine = engine;
    this.#ownership = ownership;
    this.#target = {
      name,
      key: engine.keys.lock(name),
      kind: KINDS.latch,
      channel: engine.keys.latchChannel(name),
    };
  }

  async trySetCount(count: number, options: { ttlMs?: number } = {}): Promise<boolean> {
    const checked = parse(schemas.count, count, 'The count', this.name);
    const { ttlMs } = parse(schemas.latch, options, 'The options', this.name);
    const { store, identity } = this.#engine;
    return (
      (await this.#value((done, until) =>
        store.setLatch(this.#target, identity.nextId(), checked, ttlMs, until, done),
      )) === 1
    );
  }

  countDown(): Promise<number> {
    const { store, identity } = this.#engine;
    return this.#value((done, until) => store.countDown(this.#target, identity.nextId(), until, done));
  }

  getCount(): Promise<number> {
    return this.#value((done, until) => this.#engine.store.latchCount(this.#target, until, done));
  }

  async wait(options: WaitOptions = {}): Promise<void> {
    const engine = this.#engine;
    const terms = toTerms(
      engine,
      parse(schemas.wait, options, 'The options', this.name),
      Infinity,
      engine.watchdogMs,
      this.#ownership.callbackAround(),
    );
    await new Promise((granted, failed) => {
      const refused = (): void => {
        failed(
          new LockTimeoutError(`the latch had not reached zero after ${terms.waitMs} ms. Wait longer.`, {
            lockName: this.name,
          }),
        );
      };
      engine.acquire(this.#target, terms, {}, { granted, refused, failed });
    });
  }

  /** Names the round that it means, so that a resend cannot delete a later one. */
  async delete(): Promise<boolean> {
    const { store } = this.#engine;
    const round = await query(this.#engine, this.#target, (done, until) =>
      store.latchRound(this.#target, until, done),
    );
    return (
      round.type === 'busy' &&
      (await this.#value((done, until) => store.deleteLatch(this.#target, round.holder, until, done))) === 1
    );
  }

  async #value(send: (done: Done, retryUntil: number) => void): Promise<number> {
    const reply = await query(this.#engine, this.#target, send);
    return reply.type === 'ok' ? reply.value : 0;
  }
}
