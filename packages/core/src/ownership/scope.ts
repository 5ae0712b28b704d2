import { context } from '../context.js';
import type { Engine } from '../engine/engine.js';
import type { Target } from '../kinds.js';
import type { SingleHold } from '../locks/single-hold.js';
import type { Owner } from './owner.js';

/** What the running code is inside of, outermost first. Detached work inherits it, so a frame may be stale. */
export interface Scope {
  /** The holds of the enclosing `withLock` calls. */
  readonly frames: readonly SingleHold[];
  /** The enclosing `asOwner` of each client. */
  readonly owners: readonly Owner[];
}

const NONE: readonly never[] = [];

/** Stale frames are dropped here, so that a job which schedules its own next run does not pile them up. */
export function runInFrames<A, T>(holds: readonly SingleHold[], fn: (argument: A) => T, argument: A): T {
  const outer = context.getStore();
  const frames = outer ? [...outer.frames.filter((frame) => frame.isFrame), ...holds] : holds;
  return context.run({ frames, owners: outer?.owners ?? NONE }, fn, argument);
}

export function runAsOwner<T>(owner: Owner, fn: () => T): T {
  const outer = context.getStore();
  const others = outer?.owners.filter(({ engine }) => engine !== owner.engine) ?? NONE;
  return context.run({ frames: outer?.frames ?? NONE, owners: [...others, owner] }, fn);
}

export function currentOwner(engine: Engine): Owner | undefined {
  return context.getStore()?.owners.find((owner) => owner.engine === engine);
}

/** The enclosing `withLock` holds on the lock of `target`, outermost first. */
export function framesOn(engine: Engine, target: Target): readonly SingleHold[] {
  return (
    context
      .getStore()
      ?.frames.filter((frame) => frame.isFrame && frame.engine === engine && frame.isOn(target)) ?? NONE
  );
}

export function insideCallback(engine: Engine): boolean {
  return context.getStore()?.frames.some((frame) => frame.running && frame.engine === engine) ?? false;
}
