// Builds the released commit from git history into .cache/release-0.1.0, once, for the tests that run it beside
// the present code. It is jest's global set-up. Third-party packages come from the root's node_modules.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';

const COMMIT = 'b6f53f7';
const PACKAGES = {
  redlatch: 'packages/core',
  '@redlatch/ioredis': 'packages/ioredis',
  '@redlatch/node-redis': 'packages/node-redis',
};

const root = fileURLToPath(new URL('..', import.meta.url));
const destination = join(root, '.cache', 'release-0.1.0');

function buildIn(folder) {
  const run = (command, ...args) => execFileSync(command, args, { cwd: folder, stdio: 'pipe' });
  const sources = Object.values(PACKAGES);
  const archive = join(folder, 'source.tar');
  run('git', '-C', root, 'archive', '-o', archive, COMMIT, 'tsconfig.base.json', 'scripts', ...sources);
  run('tar', '-xf', archive);
  rmSync(archive);

  // Without these links the old adapters would find the workspace's core.
  for (const [name, source] of Object.entries(PACKAGES)) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(relative(dirname(link), join(folder, source)), link);
  }

  run(process.execPath, 'scripts/embed-lua.mjs');
  // Newer typings of its dependencies must not fail a build that cannot be changed.
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  run(process.execPath, tsc, '-b', '--noCheck', ...sources);
}

export default function buildRelease() {
  if (existsSync(destination)) return;
  mkdirSync(dirname(destination), { recursive: true });
  const draft = mkdtempSync(`${destination}-`);
  try {
    buildIn(draft);
    renameSync(draft, destination);
  } catch (error) {
    // Another run may have finished first. If not, only the tests that need this build fail.
    if (!existsSync(destination)) {
      console.error(`\nCould not build ${COMMIT}. A shallow clone needs \`git fetch --unshallow\`.`);
      console.error(`${error.message}\n${error.stdout ?? ''}`);
    }
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
