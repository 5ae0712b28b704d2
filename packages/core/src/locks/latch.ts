import type { CountDownLatch, WaitOptions } from '../api.js';
import { parse, schemas } from '../config.js';
import { LockTimeoutError } from '../errors.js';
import { KINDS, type Target } from '../kinds.js';
import type { Keys } from '../store/keys.js';
import type { ServerStore } from '../store/server-store.js';
import type { Done } from '../store/store.js';
import type { Services } from './call.js';
import { query } from './inspect.js';

export class Latch implements CountDownLatch {
  readonly #services: Services;
  readonly #store: ServerStore;
  readonly #target: Target;

  constructor(
    services: Services,
    store: ServerStore,
    keys: Keys,
    readonly name: string,
  ) {
    this.#services = services;
    this.#store = store;
    this.#target = { name, key: keys.lock(name), kind: KINDS.latch, channel: keys.latchChannel(name) };
  }

  async trySetCount(count: number, given: { ttlMs?: number } = {}): Promise<boolean> {
    const checked = parse(schemas.count, count, 'The count', this.name);
    const { ttlMs } = parse(schemas.latch, given, 'The options', this.name);
    return (await this.#value((done) => this.#store.setLatch(this.#target, checked, ttlMs, done))) === 1;
  }

  countDown(): Promise<number> {
    return this.#value((done) => this.#store.countDown(this.#target, done));
  }

  getCount(): Promise<number> {
    return this.#value((done) => this.#store.latchCount(this.#target, done));
  }

  async wait(given: WaitOptions = {}): Promise<void> {
    const { leases, ownership } = this.#services;
    const checked = parse(schemas.wait, given, 'The options', this.name);
    const options = leases.options(checked, Infinity, ownership.callbackAround());
    await new Promise<void>((opened, failed) => {
      const problem = `the latch had not reached zero after ${options.waitMs} ms. Wait longer.`;
      const busy = (): void => failed(new LockTimeoutError(problem, { lockName: this.name }));
      leases.acquire(this.#target, options, {}, { opened, busy, failed });
    });
  }

  /** Names the round that it means, so that a resend cannot delete a later one. */
  async delete(): Promise<boolean> {
    const target = this.#target;
    const round = await query(this.#services.lifecycle, target, (done) =>
      this.#store.latchRound(target, done),
    );
    return (
      round.type === 'busy' &&
      (await this.#value((done) => this.#store.deleteLatch(target, round.holder, done))) === 1
    );
  }

  async #value(send: (done: Done) => void): Promise<number> {
    const reply = await query(this.#services.lifecycle, this.#target, send);
    return reply.type === 'ok' ? reply.value : 0;
  }
}
