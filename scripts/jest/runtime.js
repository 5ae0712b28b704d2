// Leaves large packages to Node's loader, so that a worker loads and optimises them once, and not for each test file.
// They cannot be mocked, and do not see fake timers.
const { createRequire } = require('node:module');
const { default: Runtime } = require('jest-runtime');
const ClassCache = require('./node-redis-class-cache.js');

const SHARED = new Set([
  'fast-check',
  'ioredis',
  'ioredis5',
  'proper-lockfile',
  'redis',
  'redis-memory-server',
  'redis5',
  'typescript',
  'zod',
]);

for (const name of ['redis', 'redis5'])
  createRequire(require.resolve(name))('@redis/client/dist/lib/single-entry-cache').default = ClassCache;

module.exports = class extends Runtime {
  requireModuleOrMock(from, name) {
    return SHARED.has(name) ? createRequire(from)(name) : super.requireModuleOrMock(from, name);
  }
};
