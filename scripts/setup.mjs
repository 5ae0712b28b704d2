// Makes a fresh clone ready to run: installs dependencies, builds, and finds Redis. Steps already done are skipped.
//
//   node scripts/setup.mjs [--without-redis] [FOLDER...]
//
// Each FOLDER is a separate npm project, such as benchmarks, whose dependencies are installed too.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const root = fileURLToPath(new URL('..', import.meta.url));
const { values, positionals } = parseArgs({
  options: { 'without-redis': { type: 'boolean' } },
  allowPositionals: true,
});

/** Prints to stderr, which leaves stdout to the command that follows. */
function run(command, cwd) {
  const { status } = spawnSync(command, { cwd, shell: true, stdio: ['ignore', 2, 2] });
  if (status !== 0) {
    console.error(`Set-up failed at \`${command}\` in ${cwd}`);
    process.exit(status ?? 1);
  }
}

function packagesIn(lockfile) {
  return existsSync(lockfile) ? JSON.parse(readFileSync(lockfile, 'utf8')).packages : {};
}

function isInstalled(project) {
  const installed = packagesIn(join(project, 'node_modules', '.package-lock.json'));
  const wanted = Object.entries(packagesIn(join(project, 'package-lock.json')));
  const isPresent = ([path, { version }]) => path in installed && installed[path].version === version;
  const required = wanted.filter(([path, { optional }]) => path.includes('node_modules/') && !optional);
  return wanted.length > 0 && required.every(isPresent);
}

for (const project of [root, ...positionals.map((folder) => join(root, folder))]) {
  if (isInstalled(project)) continue;
  console.error(`Installing dependencies in ${project}`);
  run('npm install --no-save --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error', project);
}

run('npm run --silent build', root);

if (!values['without-redis']) {
  const { findRedis } = await import('@redlatch/testing');
  const notice = setTimeout(
    () => console.error('No Redis is installed; fetching one into a local cache'),
    1000,
  );
  await findRedis();
  clearTimeout(notice);
}
