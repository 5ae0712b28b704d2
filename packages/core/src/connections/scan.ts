import type { Pool } from './pool.js';
import { slotMapFor } from './slot-map.js';

const TIMEOUT_MS = 3000;

/** Each primary is read over one connection, because a cursor means nothing to another server. */
export async function* scanPrimaries(pool: Pool, glob: string): AsyncGenerator<string[]> {
  pool.assertUsable();
  const { keyPrefix } = pool.driver;
  const pattern = keyPrefix.replace(/[\\*?[\]]/g, '\\$&') + glob;
  for (const node of (await slotMapFor(pool)?.primaries()) ?? [undefined]) {
    const connection = pool.open({ node, purpose: 'commands' });
    try {
      await connection.opened;
      let cursor = '0';
      do {
        const page = await connection.send(['SCAN', cursor, 'MATCH', pattern, 'COUNT', '1000'], TIMEOUT_MS);
        const [next, keys] = page as [string, string[]];
        cursor = next;
        if (keys.length > 0) yield keys.map((key) => key.slice(keyPrefix.length));
      } while (cursor !== '0');
    } finally {
      connection.close();
    }
  }
}
