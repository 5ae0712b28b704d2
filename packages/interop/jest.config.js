const { join } = require('node:path');
const base = require('../../jest.config.js');

module.exports = {
  ...base,
  rootDir: join(__dirname, '../..'),
  roots: [__dirname],
  testPathIgnorePatterns: ['/node_modules/'],
  globalSetup: join(__dirname, 'test/support/build-java.cjs'),
  // One test at a time, so that the suite does not load the machine while it measures waking.
  maxWorkers: 1,
  testTimeout: 90_000,
};
