import { slotOf } from '../runtime/slot.js';

const slotTags: (string | undefined)[] = new Array<undefined>(16_384);
let candidates = 0;

/** The first base-36 numeral that Redis Cluster hashes to `slot`. */
export function tagOfSlot(slot: number): string {
  while (slotTags[slot] === undefined) {
    const tag = (candidates++).toString(36);
    slotTags[slotOf(tag)] ??= tag;
  }
  return slotTags[slot];
}

/** Stored format: the tags of slots 512, 1536, ... 15872. Few enough to batch, and spread evenly over shards. */
// prettier-ignore
const TAGS = ['8yc', 'mws', 'pt6', '4x6', '8ha', 'eoi', '4mt', '4i4', '265', '22u', 'c0h', '6zp', 'gio', '5f', '6o2', '6kr'];

const TAG_SET = new Set(TAGS);

/** Stored format: 32-bit FNV-1a over UTF-16 code units, with the high half folded into the low. */
export function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash ^ (hash >>> 16)) >>> 0;
}

function ownTag(name: string): string | undefined {
  const open = name.indexOf('{');
  const close = open < 0 ? -1 : name.indexOf('}', open);
  return close > open + 1 ? name.slice(open + 1, close) : undefined;
}

/** The keys and channels under one prefix. */
export class Keys {
  private readonly heads: string[];

  constructor(readonly prefix: string) {
    this.heads = TAGS.map((tag) => `${prefix}:{${tag}}:`);
  }

  /** The whole name follows the first `}:`, so two names never share a key. */
  lock(name: string): string {
    const tag = ownTag(name);
    return (
      (tag === undefined ? (this.heads[hashOf(name) % TAGS.length] as string) : `${this.prefix}:{${tag}}:`) +
      name
    );
  }

  /** The key's hash tag, if it is a lock's key with one of the fixed tags. */
  fixedTagOf(key: string): string | undefined {
    const start = this.prefix.length + 2;
    const tag = key.slice(start, Math.max(key.indexOf('}', start), start));
    return TAG_SET.has(tag) && key.indexOf('{') === start - 1 ? tag : undefined;
  }

  /** Undefined for a key that `lock` did not make. */
  nameOf(key: string): string | undefined {
    const name = key.slice(key.indexOf('}:') + 2);
    return this.lock(name) === key ? name : undefined;
  }

  /** A Redis glob for at least the names that match `pattern`, in which only `*` is special. */
  glob(pattern: string): string {
    const literal = (text: string): string => text.replace(/[\\*?[\]]/g, '\\$&');
    return `${literal(this.prefix)}:{*}:${pattern.split(/\*+/).map(literal).join('*')}`;
  }

  ledger(slot?: number): string {
    return `${this.prefix}:ledger${inSlot(slot)}`;
  }

  receipt(clientId: string, slot?: number): string {
    return `${this.prefix}:receipt${inSlot(slot)}:${clientId}:`;
  }

  wakeChannel(clientId: string): string {
    return `${this.prefix}:wake:${clientId}`;
  }

  latchChannel(name: string): string {
    return `${this.prefix}:latch:${name}`;
  }
}

function inSlot(slot: number | undefined): string {
  return slot === undefined ? '' : `:{${tagOfSlot(slot)}}`;
}

/** Whether `name` matches `pattern`, in which `*` stands for any text. It never backtracks. */
export function matches(name: string, pattern: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return name === first;
  if (!name.startsWith(first)) return false;
  let position = first.length;
  for (const part of rest) {
    const found = name.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return name.length - last.length >= position && name.endsWith(last);
}
