import { tagOfSlot } from '../store/keys.js';
import { hasEmptyTag, slotOf } from '../runtime/slot.js';

/** A key in the same slot as `key`, for clients that compute the wrong slot after an empty `{}`. */
export function routingKey(key: string): string {
  return hasEmptyTag(key) ? tagOfSlot(slotOf(key)) : key;
}
