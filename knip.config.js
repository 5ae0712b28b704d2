const { dependencies } = require('./package.json');

const tests = 'test/**/*.{ts,js,cjs,mjs}';

module.exports = {
  ignoreBinaries: ['luacheck'],
  // Tests reach sibling packages through the workspace.
  ignoreDependencies: [/^@redlatch\//],
  // The CLI loads whichever Redis client is installed.
  rules: { optionalPeerDependencies: 'off' },
  // A type that appears in an exported signature has to be exported too.
  ignoreExportsUsedInFile: { interface: true, type: true },
  workspaces: {
    '.': {
      entry: [
        'examples/*.mjs',
        'examples/flash-sale/src/{main,shop}.ts',
        'scripts/docs/ambient.d.ts',
        'scripts/packaging/{client-types.ts,identity.cjs}',
      ],
      project: ['{examples,scripts}/**/*.{ts,mjs,cjs}'],
      // The root repeats the packages' dependencies for git installs. The tools are run by path or by hand.
      ignoreDependencies: [...Object.keys(dependencies), '@arethetypeswrong/cli', 'publint', 'lerna'],
    },
    benchmarks: { entry: ['src/main.ts', 'src/worker/main.ts', 'src/libraries/*.ts', tests] },
    'packages/*': { entry: [tests] },
    'packages/chaos': { entry: ['src/cli.ts', 'src/worker/main.ts', tests] },
    'packages/simulator': { entry: ['src/cli.ts', tests] },
  },
};
