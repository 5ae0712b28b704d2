import type { Target } from '../kinds.js';

/** What ownership needs to know of a hold on one name. */
export interface Held {
  readonly target: Target;
  /** All the holds that one call took together with this one, itself included. */
  readonly members: readonly this[];
  /** The hold that it re-entered. */
  readonly parent: this | undefined;
  readonly ownerId: string;
  /** Its user has let go of it. A lost hold is not unlocked until then. */
  readonly unlocked: boolean;
  isHeld(): boolean;
  /** It was released in the place of a like hold. Its own user may still be at work, and may yet unlock. */
  readonly isReplaced: boolean;
  /** As `onEnd`, but for a replaced hold only once it no longer is. */
  onFinish(listener: () => void): void;
  /** Calls `listener` once, when the hold is unlocked or lost. */
  onEnd(listener: () => void): void;
}
