import { createHash } from 'node:crypto';
import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

/** A stream of choices. Each consumer has its own, so that timing cannot change what any of them draws. */
export class Random {
  private readonly generator;

  constructor(seed: string) {
    this.generator = xoroshiro128plus(createHash('sha1').update(seed).digest().readInt32BE());
  }

  /** Both ends included. */
  between(low: number, high: number): number {
    return uniformInt(this.generator, low, high);
  }

  oneIn(count: number): boolean {
    return this.between(1, count) === 1;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)] as T;
  }

  /** A stream for work that runs beside this one's consumer. */
  fork(): Random {
    return new Random(String(this.between(0, 2 ** 30)));
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.between(0, left.length - 1), 1));
  }
}
