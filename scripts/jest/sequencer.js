// Starts the longest test files first. Without the times of an earlier run, jest goes by size, which says little.
const { relative } = require('node:path');
const { default: Sequencer } = require('@jest/test-sequencer');

/** The files that wait for elections and leases, or start many processes. Longest first. */
const LONG = [
  'ownership/heap',
  'topology/cluster.',
  'flash-sale',
  'cli/test/run',
  'conformance',
  'testing/test/topologies',
  'beside-release',
  'cli/test/connection',
  'topology/',
  'chaos/test/broken-lock',
  'chaos/test/regressions',
  'model/locks',
  'examples/',
  'ownership/programs',
  'simulator/test/',
  'cli/test/',
  'contract/',
  'races/overload',
  'redlock/',
  'plain-node/',
  'kinds/',
];

function rankOf({ path, context }) {
  const rank = LONG.findIndex((part) => relative(context.config.rootDir, path).includes(part));
  return rank < 0 ? LONG.length : rank;
}

module.exports = class extends Sequencer {
  sort(tests) {
    const sorted = super.sort(tests);
    return sorted.every(({ duration }) => duration !== undefined)
      ? sorted
      : sorted.sort((a, b) => rankOf(a) - rankOf(b));
  }
};
