// Re-entry reads V8's async stack traces, which a transform, a minifier or another version of Node could change.
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { DRIVERS, sharedServers } from '../support/index.js';

const root = join(__dirname, '../../../..');
const program = join(__dirname, 'idioms.cjs');

async function expectAllToPass(file: string, driver: string): Promise<void> {
  const [server] = await sharedServers(1);
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [file, driver, server.url], {
    env: { ...process.env, NODE_PATH: join(root, 'node_modules') },
    timeout: 50_000,
  });
  const outcomes = Object.entries(JSON.parse(stdout));
  expect(outcomes.filter(([, outcome]) => outcome !== 'passed')).toEqual([]);
  expect(outcomes).toHaveLength(12);
  expect(stderr).toBe('');
}

test.each(DRIVERS)('ownership works under plain Node (%s)', (driver) => expectAllToPass(program, driver));

describe('in a minified bundle', () => {
  let folder: string;
  let bundle: string;

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), 'redlatch-bundle-'));
    bundle = join(folder, 'bundle.cjs');
    const { metafile } = await build({
      absWorkingDir: root,
      entryPoints: [program],
      outfile: bundle,
      bundle: true,
      minify: true,
      format: 'cjs',
      platform: 'node',
      // Nest loads optional packages that are not installed.
      external: ['@nestjs/*'],
      metafile: true,
    });
    const bundled = ['core', 'nestjs', ...DRIVERS].map((name) => `packages/${name}/dist/index.js`);
    expect(Object.keys(metafile.inputs)).toEqual(expect.arrayContaining(bundled));
  });
  afterAll(() => rm(folder, { recursive: true }));

  test.each(DRIVERS)('ownership works (%s)', (driver) => expectAllToPass(bundle, driver));
});
