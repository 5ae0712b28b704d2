const { availableParallelism } = require('node:os');

module.exports = {
  roots: ['<rootDir>/packages', ...(process.env.REDLATCH_EVERY_PAIR ? ['<rootDir>/examples'] : [])],
  testMatch: ['**/test/**/*.test.ts'],
  // The interop tests need Java and have their own command.
  testPathIgnorePatterns: ['/node_modules/', '/packages/interop/'],
  transform: {
    '\\.ts$': [
      '@swc/jest',
      {
        jsc: {
          target: 'es2022',
          parser: { syntax: 'typescript', decorators: true },
          transform: { legacyDecorator: true, decoratorMetadata: true },
        },
      },
    ],
  },
  moduleNameMapper: {
    '^redlatch$': '<rootDir>/packages/core/src',
    '^@redlatch/([^/]+)$': '<rootDir>/packages/$1/src',
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
  modulePathIgnorePatterns: ['<rootDir>/.*/\\.cache/'],
  testEnvironment: '<rootDir>/scripts/jest/environment.js',
  runtime: '<rootDir>/scripts/jest/runtime.js',
  globalSetup: '<rootDir>/scripts/build-release.mjs',
  reporters: [
    'default',
    ...(process.env.REDLATCH_FAILURES ? ['<rootDir>/scripts/jest/failure-reporter.js'] : []),
  ],
  testSequencer: '<rootDir>/scripts/jest/sequencer.js',
  // It only ends tests that hang.
  testTimeout: 120_000,
  // The suites mostly wait, for leases and elections, so even two cores run several at once.
  maxWorkers: Math.max(5, Math.floor(availableParallelism() / 2)),
  maxConcurrency: 20,
};
