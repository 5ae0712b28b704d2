import { createRequire } from 'node:module';
import { CliError } from '../exit.js';
import type { Connection, Target } from './driver.js';

const CLIENT_PACKAGES = { ioredis: 'ioredis', 'node-redis': 'redis' };
export type ClientName = keyof typeof CLIENT_PACKAGES;
export const CLIENT_NAMES = Object.keys(CLIENT_PACKAGES) as ClientName[];

const load = createRequire(__filename);

function isInstalled(specifier: string): boolean {
  try {
    load.resolve(specifier);
    return true;
  } catch {
    return false;
  }
}

/** The CLI brings no Redis client: it uses the one that the project has. */
export async function loadDriver(wanted: ClientName | undefined): Promise<(target: Target) => Connection> {
  const candidates = wanted ? [wanted] : CLIENT_NAMES;
  for (const name of candidates) {
    // An adapter is a package of its own, or a subpath where the repository was installed from git.
    const adapter = [`@redlatch/${name}`, `redlatch/${name}`].find(isInstalled);
    if (!adapter || !isInstalled(CLIENT_PACKAGES[name])) continue;
    const { open } = await (name === 'ioredis' ? import('./ioredis.js') : import('./node-redis.js'));
    return (target) => open(target, load(adapter) as never);
  }
  const choices = candidates.map((name) => `"${CLIENT_PACKAGES[name]}" with "@redlatch/${name}"`);
  throw new CliError('USAGE', `No Redis client was found. Install ${choices.join(', or ')}.`);
}
