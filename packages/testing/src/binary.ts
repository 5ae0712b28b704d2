import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { lock } from 'proper-lockfile';
import { RedisBinary } from 'redis-memory-server';
import which from 'which';

const CONDA_REDIS = 'redis-server=8';
const SOURCE_VERSION = '7.4.6';

let found: Promise<string> | undefined;

/**
 * The path of a Redis server: `REDLATCH_REDIS_BINARY`, else `redis-server` or `valkey-server` on PATH, else
 * conda-forge's if micromamba is on PATH, else one that redis-memory-server downloads and compiles.
 */
export function findRedis(): Promise<string> {
  return (found ??= search());
}

async function search(): Promise<string> {
  const named = process.env.REDLATCH_REDIS_BINARY;
  if (named) {
    const path = await executable(named);
    if (!path) throw new Error(`REDLATCH_REDIS_BINARY is "${named}", which is not an executable file.`);
    return resolve(path);
  }
  const installed = (await executable('redis-server')) ?? (await executable('valkey-server'));
  if (installed) return resolve(installed);
  try {
    if (await executable('micromamba')) return join(await installFromConda(CONDA_REDIS), 'redis-server');
    return await RedisBinary.getPath({ version: SOURCE_VERSION, downloadDir: join(cacheDir(), 'source') });
  } catch (cause) {
    throw new Error(
      'No Redis is installed, and fetching one failed. Put redis-server or valkey-server on PATH, or name one ' +
        'in REDLATCH_REDIS_BINARY.',
      { cause },
    );
  }
}

/** Installs a conda-forge package, such as `redis-server=6.2`, into the cache once. Resolves to its `bin` folder. */
export async function installFromConda(spec: string): Promise<string> {
  const prefix = join(cacheDir(), spec.replaceAll(/[^\w.]+/g, '-'));
  const complete = join(prefix, '.complete');
  if (!existsSync(complete)) {
    await mkdir(cacheDir(), { recursive: true });
    const unlock = await lock(cacheDir(), {
      stale: 30_000,
      retries: { retries: 1200, factor: 1, minTimeout: 500 },
    });
    try {
      // Another process may have installed it while this one waited, or died halfway.
      if (!existsSync(complete)) {
        await rm(prefix, { recursive: true, force: true });
        const where = ['--root-prefix', join(cacheDir(), 'mamba'), '--prefix', prefix];
        const from = ['--override-channels', '--channel', 'conda-forge'];
        await promisify(execFile)('micromamba', ['create', '--yes', '--quiet', ...where, ...from, spec]);
        await writeFile(complete, '');
      }
    } finally {
      await unlock();
    }
  }
  return join(prefix, 'bin');
}

function cacheDir(): string {
  return resolve(process.env.REDLATCH_CACHE_DIR || join(__dirname, '..', '.cache', 'binaries'));
}

function executable(name: string): Promise<string | null> {
  return which(name, { nothrow: true });
}
