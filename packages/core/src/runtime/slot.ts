import calculateSlot from 'cluster-key-slot';

/** Redis hashes the whole key if its first braces are empty. `cluster-key-slot` goes on looking for a tag. */
export function hasEmptyTag(key: string): boolean {
  const open = key.indexOf('{');
  return open >= 0 && key[open + 1] === '}';
}

/** The Cluster slot of a key, as Redis computes it. */
export function slotOf(key: string): number {
  if (!hasEmptyTag(key)) return calculateSlot(key);
  // A ninth bit hides the braces from the library's search, and its checksum ignores that bit.
  return calculateSlot(Uint16Array.from(Buffer.from(key), (byte) => byte | 0x100) as unknown as Buffer);
}
