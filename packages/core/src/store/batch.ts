import type { Target } from '../kinds.js';
import type { LeaseRef, LeaseRequest } from './request.js';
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
export const RESEND_UNREPLICATED = 16;
/** It keeps or frees a hold, and so goes before the operations that wait for their turn to be sent. */
export const URGENT = 32;
/** It takes a lock, which it must not do if it arrives after its client has stopped waiting for it. */
export const REFUSE_IF_LATE = 64;
/**
 * Redis tells a second copy of it from a new operation only for a while, so a stuck connection is not bypassed for it.
 * All of a latch's operations have this, which keeps them in order.
 */
export const SINGLE_COPY = 128;

/** One operation of the script. Once it has been added, only its slot queue writes it. */
export interface Operation {
  readonly target: Target;
  /** The verb and its named fields. */
  readonly command: string;
  readonly id: string;
  readonly reserve: number;
  readonly needs: number;
  readonly retryUntil: number;
  /** Undefined once the caller has been told of a timeout. */
  done: Done | undefined;
  /** When its batch was closed. */
  since: number;
  /** Where it may create a lease: for whom, and under which id. */
  readonly request: LeaseRequest | undefined;
  readonly leaseId: string;
  /** What it releases. */
  readonly frees: LeaseRef | undefined;
}

export interface Batch {
  operations: Operation[];
  /** Its slot among the open batches, which also names its receipt key. A batch keeps the number while it is retried. */
  readonly receipt: number;
  /** It has only its lock's key, because any other would stop it while a slot migrates. */
  readonly lockKeyOnly: boolean;
  /** It has room apart from the others, which attempts that are stuck cannot use up. */
  readonly urgent: boolean;
  failures: number;
  /** It gets a new number each time that it is sent. */
  number: number;
  /** When it was last sent. */
  since: number;
  /** Set while it awaits its reply on the user's connection. Sends it over another one as well. */
  bypass: (() => void) | undefined;
}

/** Where the batches of one slot queue go, and their keys beside the locks. */
export interface Destination {
  readonly prefix: string;
  readonly ledgerKey: string;
  readonly receiptKey: string;
  readonly awaitedKey: string;
  readonly quorum: boolean;
  readonly sentinel: boolean;
  /** It is for one Cluster slot. */
  readonly slotted: boolean;
}

/** Lays a batch out as dispatch.lua reads it. `awaited` numbers the batches on the wire, of which this is the last.
 * With `note` it stores those numbers. */
export function encode(
  batch: Batch,
  destination: Destination,
  describe: boolean,
  awaited: Iterable<number>,
  note: boolean,
): { keys: string[]; args: string[]; needs: number; noted: boolean } {
  const { quorum } = destination;
  const keys: string[] = [];
  const args = [destination.prefix, ''];
  // The ledger also remembers that a Sentinel primary had replicas.
  let needs = quorum || (describe && destination.sentinel) ? LEDGER : 0;
  let command = '';
  let counter = 0;
  let run = 0;
  for (const operation of batch.operations) {
    keys.push(operation.target.key);
    if (operation.needs & COUNTER) keys.push(operation.target.counterKey as string);
    if (operation.command !== command) {
      command = operation.command;
      counter = args.push(command, '') - 1;
      run = 0;
    }
    args[counter] = COUNTS[++run] as string;
    args.push(operation.id);

    needs |= operation.needs;
  }
  let header = quorum ? ',"quorum":true' : describe ? ',"describe":true' : '';
  if (describe && destination.sentinel) header += ',"sentinel":true';
  if (needs & LEDGER) {
    keys.push(destination.ledgerKey);
    header += ',"ledger":true';
  }
  if (needs & RECEIPT && !batch.lockKeyOnly) {
    keys.push(destination.receiptKey + String(batch.receipt));
    header += ',"receipt":true';
  }
  const noted = note && !batch.lockKeyOnly;
  if (noted || (needs & REFUSE_IF_LATE && !batch.lockKeyOnly)) {
    keys.push(destination.awaitedKey);
    header += noted ? ',"note":true,"awaited":"' : ',"awaited":"';
    for (const number of awaited) header += ` ${number}`;
    header += '"';
  }
  args[1] = `{${header.slice(1)}}`;
  return { keys, args, needs, noted };
}
