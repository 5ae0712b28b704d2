import type { Target } from '../kinds.js';
import type { Claim } from './claim.js';
import type { Done } from './store.js';

/** Small enough that Redis works on one batch while Node prepares the next. */
export const BATCH_SIZE = 128;
const COUNTS = Array.from({ length: BATCH_SIZE + 1 }, (_, count) => String(count));

/** It issues or stores a token, and so needs the ledger. */
export const LEDGER = 1;
/** Only the receipt can tell whether it has already run. */
export const RECEIPT = 2;
/** Its success counts only once replicas have it. */
export const CONFIRM = 4;
/** It takes Redisson's counter as a second key. */
export const COUNTER = 8;
/** Its caller need not wait for replicas, but it is sent again if they lack it. */
export const FOLLOW_UP = 16;
/** It keeps or frees a hold, and so goes before the operations that wait for their turn to be sent. */
export const URGENT = 32;
/** It takes a lock, which it must not do if it arrives after its client has stopped waiting for it. */
export const TIMELY = 64;

/** One operation of the script. */
export interface Operation {
  readonly target: Target;
  readonly request: string;
  readonly id: string;
  readonly reserve: number;
  readonly needs: number;
  readonly retryUntil: number;
  readonly done: Done;
  /** Set on an attempt. */
  readonly claim: Claim | undefined;
}

export interface Batch {
  operations: Operation[];
  /** Which of the client's receipts it writes. A batch keeps the number while it is retried. */
  readonly receipt: number;
  /** It goes without the receipt, whose key would stop it while a slot migrates. */
  readonly bare: boolean;
  failures: number;
}

export interface Envelope {
  readonly prefix: string;
  readonly ledgerKey: string;
  readonly receiptKey: string;
  readonly awaitedKey: string;
  readonly quorum: boolean;
  readonly sentinel: boolean;
  /** It is for one Cluster slot. */
  readonly slotted: boolean;
}

/** Lays a batch out as main.lua reads it. `awaited` numbers the batches on the wire, of which this is the last.
 * With `note`, a batch that has a release in it stores those numbers. */
export function encode(
  batch: Batch,
  envelope: Envelope,
  describe: boolean,
  awaited: ReadonlySet<number>,
  note: boolean,
): { keys: string[]; args: string[]; needs: number; noted: boolean } {
  const { quorum } = envelope;
  const keys: string[] = [];
  const args = [envelope.prefix, ''];
  // The ledger also remembers that a Sentinel primary had replicas.
  let needs = quorum || (describe && envelope.sentinel) ? LEDGER : 0;
  let request = '';
  let counter = 0;
  let run = 0;
  for (const operation of batch.operations) {
    keys.push(operation.target.key);
    if (operation.needs & COUNTER) keys.push(operation.target.counterKey as string);
    if (operation.request !== request) {
      request = operation.request;
      counter = args.push(request, '') - 1;
      run = 0;
    }
    args[counter] = COUNTS[++run] as string;
    args.push(operation.id);

    needs |= operation.needs;
  }
  let header = quorum ? ',"quorum":true' : describe ? ',"describe":true' : '';
  if (describe && envelope.sentinel) header += ',"sentinel":true';
  if (needs & LEDGER) {
    keys.push(envelope.ledgerKey);
    header += ',"ledger":true';
  }
  if (needs & RECEIPT && !batch.bare) {
    keys.push(envelope.receiptKey + String(batch.receipt));
    header += ',"receipt":true';
  }
  const noted = note && (needs & RECEIPT) !== 0 && !batch.bare;
  if (noted || (needs & TIMELY && !batch.bare)) {
    keys.push(envelope.awaitedKey);
    header += noted ? ',"note":true,"awaited":"' : ',"awaited":"';
    for (const number of awaited) header += ` ${number}`;
    header += '"';
  }
  args[1] = `{${header.slice(1)}}`;
  return { keys, args, needs, noted };
}
