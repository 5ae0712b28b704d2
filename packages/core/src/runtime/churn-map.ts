const MIN_DELETES = 512;

/**
 * A Map for entries that come and go by the million. Each table that V8 discards points to its successor, so once one
 * has reached the old generation all later ones follow it there, with their contents. A fresh Map breaks that chain.
 */
export class ChurnMap<K, V> {
  map = new Map<K, V>();
  private deletes = 0;

  delete(key: K): void {
    if (!this.map.delete(key) || ++this.deletes < MIN_DELETES + 8 * this.map.size) return;
    this.deletes = 0;
    this.map = new Map(this.map);
  }
}
