import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

export const readManifest = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

// `npm run` exports this checkout's settings and tools, which a user's project would not have.
const userEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_)/.test(name)),
);
userEnv.PATH = process.env.PATH.replaceAll(/[^:]*node_modules\/\.bin:/g, '');

/** Resolves to the command's stdout, or rejects with all of its output. */
export function run(cwd, [command, ...args], env = {}) {
  return new Promise((resolve, reject) => {
    const options = { cwd, env: { ...userEnv, ...env }, timeout: 600_000, maxBuffer: 2 ** 26 };
    execFile(command, args, options, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
  });
}

/** Packs every published workspace, and resolves to each one's tarball and file list by name. */
export async function packWorkspaces(destination) {
  const workspaces = JSON.parse(await run(root, ['npm', 'query', '.workspace:not(:private)']));
  const selection = workspaces.map(({ location }) => `--workspace=${location}`);
  const packed = JSON.parse(
    await run(root, ['npm', 'pack', '--json', `--pack-destination=${destination}`, ...selection]),
  );
  return Object.fromEntries(
    Object.values(packed).map(({ name, filename, files }) => [
      name,
      {
        manifest: readManifest(workspaces.find((workspace) => workspace.name === name).path),
        tarball: join(destination, filename),
        files: files.map(({ path }) => path),
      },
    ]),
  );
}

/** Commits the working tree to a new repository, so that uncommitted changes are tested too. Resolves to its URL. */
export async function snapshotRepository(folder) {
  const files = await run(root, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of files.split('\0')) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(folder, file));
  }
  await run(folder, ['git', 'init']);
  await run(folder, ['git', 'add', '.']);
  await run(folder, [
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@localhost',
    'commit',
    '-m',
    'Snapshot',
  ]);
  return `git+${pathToFileURL(folder)}`;
}

/** A user's empty npm project. */
export function createProject(folder) {
  mkdirSync(folder);
  const write = (file, text) => writeFileSync(join(folder, file), text);
  write('package.json', JSON.stringify({ private: true, redisMemoryServer: { disablePostinstall: true } }));
  return {
    folder,
    write,
    run: (command, env) => run(folder, command, env),
    install: (...specs) =>
      run(folder, ['npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...specs]),
    /** The name of every installed package, once for each copy. */
    async installed() {
      const packages = JSON.parse(await run(folder, ['npm', 'query', ':root *']));
      return packages.map(({ name }) => name);
    },
  };
}
