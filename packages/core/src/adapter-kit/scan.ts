import type { Dialer } from './dialer.js';
import { slotMapFor } from './slot-map.js';

const PATIENCE_MS = 3000;

/** Each primary is read over one connection, because a cursor means nothing to another server. */
export async function* scanPrimaries(dialer: Dialer, glob: string): AsyncGenerator<string[]> {
  dialer.assertUsable();
  const { keyPrefix } = dialer.driver;
  const pattern = keyPrefix.replace(/[\\*?[\]]/g, '\\$&') + glob;
  for (const node of (await slotMapFor(dialer)?.primaries()) ?? [undefined]) {
    const line = dialer.open({ node, purpose: 'commands' });
    try {
      await line.opened;
      let cursor = '0';
      do {
        const page = await line.send(['SCAN', cursor, 'MATCH', pattern, 'COUNT', '1000'], PATIENCE_MS);
        const [next, keys] = page as [string, string[]];
        cursor = next;
        if (keys.length > 0) yield keys.map((key) => key.slice(keyPrefix.length));
      } while (cursor !== '0');
    } finally {
      line.close();
    }
  }
}
