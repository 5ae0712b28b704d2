const { join } = require('node:path');
const base = require('../../jest.config.js');

module.exports = {
  ...base,
  rootDir: join(__dirname, '../..'),
  roots: [__dirname],
  testPathIgnorePatterns: ['/node_modules/'],
  globalSetup: join(__dirname, 'test/support/build-java.cjs'),
  // More would load a small machine while the suite measures waking.
  maxWorkers: 2,
};
