// Installs Redlatch as its users do, from tarballs and from git, into empty projects outside the checkout.
import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { findRedis, startRedis } from '@redlatch/testing';
import { samplesIn } from '../docs/samples.mjs';
import { createProject, packWorkspaces, readManifest, root, run, snapshotRepository } from './project.mjs';

const scratch = mkdtempSync(join(tmpdir(), 'redlatch-packaging-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

const repository = readManifest(root);
const packages = await packWorkspaces(scratch);
const tool = (name) => join(root, 'node_modules', '.bin', name);
const tarballs = (...names) => names.map((name) => packages[name].tarball);
const fromRegistry = (...names) => names.map((name) => `${name}@${repository.devDependencies[name]}`);

const ENTRY_POINTS = ['ioredis', 'node-redis', 'nestjs', 'opentelemetry'];
const OTHER_PEERS = [
  'redis',
  '@nestjs/common',
  '@nestjs/core',
  'reflect-metadata',
  'rxjs',
  '@opentelemetry/api',
];
const EXTRAS = /^(@nestjs\/|@opentelemetry\/|jest$|redis-memory-server$)/;

let server;
before(async () => (server = await startRedis()));
after(() => server.stop());

async function assertUsesRedis(project, command) {
  await server.command('CONFIG', 'RESETSTAT');
  const output = await project.run(command, { REDIS_URL: server.url });
  assert.match(await server.command('INFO', 'commandstats'), /cmdstat_eval/);
  return output;
}

async function assertCliRuns(project) {
  const command = [
    'node_modules/.bin/redlatch',
    'run',
    'packaging',
    '--',
    'node_modules/.bin/redlatch',
    'ls',
    '--json',
  ];
  assert.match(await assertUsesRedis(project, command), /"name":\s*"packaging"/);
}

function compile(project, resolution, files) {
  const mode = resolution === 'bundler' ? ['--module', 'preserve', '--noEmit'] : ['--module', 'nodenext'];
  const strict = '--strict --target es2022 --lib es2022 --types node'.split(' ');
  return project.run([tool('tsc'), ...strict, '--moduleResolution', resolution, ...mode, ...files]);
}

describe('each tarball', () => {
  for (const [name, { manifest, tarball, files }] of Object.entries(packages)) {
    test(`${name} holds its code, a README and the licence, and passes publint and attw`, async () => {
      const besidesCode = files.filter((file) => !/^dist\/.*\.(js|d\.ts)$/.test(file));
      assert.deepEqual(besidesCode.sort(), ['LICENSE', 'README.md', 'package.json']);
      const licence = await run(root, ['tar', '-xOf', tarball, 'package/LICENSE']);
      assert.equal(licence, readFileSync(join(root, 'LICENSE'), 'utf8'));
      await run(root, [tool('publint'), '--strict', tarball]);
      if (manifest.types) await run(root, [tool('attw'), tarball]);
    });
  }
});

test('the root manifest, which a git install reads, repeats what the packages in it need', () => {
  for (const name of ['redlatch', '@redlatch/cli', ...ENTRY_POINTS.map((entry) => `@redlatch/${entry}`)]) {
    for (const kind of ['dependencies', 'peerDependencies']) {
      const needs = Object.entries(packages[name].manifest[kind] ?? {}).filter(
        ([need]) => !(need in packages),
      );
      for (const [need, range] of needs)
        assert.equal(repository[kind][need], range, `${need}, in ${kind} of ${name}`);
    }
  }
});

const SOURCES = {
  tarballs: {
    scope: '@redlatch/',
    first: () => tarballs('redlatch', '@redlatch/ioredis', '@redlatch/cli'),
    rest: tarballs('@redlatch/node-redis', '@redlatch/nestjs', '@redlatch/opentelemetry'),
  },
  git: {
    scope: 'redlatch/',
    first: async () => [await snapshotRepository(join(scratch, 'repository'))],
    rest: [],
  },
};

for (const [source, { scope, first, rest }] of Object.entries(SOURCES)) {
  describe(`an ioredis user who installs from ${source}`, () => {
    const project = createProject(join(scratch, source));
    before(async () => project.install(...(await first()), ...fromRegistry('ioredis', '@types/node')));

    test('gets neither the other client, Nest, nor test tools', async () => {
      const installed = await project.installed();
      assert.ok(installed.includes('ioredis'));
      assert.deepEqual(
        installed.filter((name) => name === 'redis' || EXTRAS.test(name)),
        [],
      );
    });

    test("compiles and runs the README's first example, by import and by require", async () => {
      const sample = samplesIn(join(root, 'README.md')).find(({ language }) =>
        ['ts', 'js'].includes(language),
      );
      const code = sample.code.replaceAll("'@redlatch/", `'${scope}`);
      const imports = /^import\s[^;]*;/gm;
      project.write('example.mts', code);
      project.write(
        'example.cts',
        `${code.match(imports).join('\n')}\nvoid (async () => {${code.replace(imports, '')}})();`,
      );
      await compile(project, 'nodenext', ['example.mts', 'example.cts']);
      await compile(project, 'bundler', ['example.mts']);
      await assertUsesRedis(project, ['node', 'example.mjs']);
      await assertUsesRedis(project, ['node', 'example.cjs']);
    });

    test('runs the CLI', () => assertCliRuns(project));

    test('with every integration added, gets types for each and one copy of every class', async () => {
      await project.install(...rest, ...fromRegistry(...OTHER_PEERS));
      const entries = ['redlatch', ...ENTRY_POINTS.map((entry) => scope + entry)];
      const typed = entries.map(
        (entry, index) =>
          `import * as entry${index} from '${entry}';\n// @ts-expect-error\nentry${index}.missing;`,
      );
      for (const file of ['typed.mts', 'typed.cts']) project.write(file, typed.join('\n'));
      await compile(project, 'nodenext', ['--skipLibCheck', 'typed.mts', 'typed.cts']);
      await compile(project, 'bundler', ['--skipLibCheck', 'typed.mts']);

      project.write('identity.cjs', readFileSync(new URL('identity.cjs', import.meta.url)));
      await project.run(['node', 'identity.cjs', ...entries]);
    });
  });
}

describe('a node-redis user who installs from tarballs', () => {
  const project = createProject(join(scratch, 'node-redis'));
  before(() =>
    project.install(
      ...tarballs('redlatch', '@redlatch/node-redis', '@redlatch/cli'),
      ...fromRegistry('redis'),
    ),
  );

  test('runs the CLI, and gets neither the other client, Nest, nor test tools', async () => {
    await assertCliRuns(project);
    assert.deepEqual(
      (await project.installed()).filter((name) => name === 'ioredis' || EXTRAS.test(name)),
      [],
    );
  });

  test('starts a server with @redlatch/testing, still without the other client', async () => {
    await project.install(...tarballs('@redlatch/testing'));
    project.write(
      'ping.mjs',
      `import { startRedis } from '@redlatch/testing';
      console.log(await (await startRedis()).command('PING'));`,
    );
    assert.equal(
      await project.run(['node', 'ping.mjs'], { REDLATCH_REDIS_BINARY: await findRedis() }),
      'PONG\n',
    );
    assert.ok(!(await project.installed()).includes('ioredis'));
  });
});

test('the types accept every kind of client without a cast', async () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module node16 --types node'.split(' ');
  await run(root, [tool('tsc'), ...flags, 'scripts/packaging/client-types.ts']);
});
