// Runs in a user's project: `import` and `require` must give the same objects, and every entry point the same core.
const assert = require('node:assert/strict');

async function main() {
  for (const entry of process.argv.slice(2)) {
    const imported = await import(entry);
    const required = Object.entries(require(entry));
    assert.notDeepEqual(required, [], `${entry} exports nothing`);
    for (const [name, value] of required) assert.equal(imported[name], value, `${name} of ${entry}`);
  }
  const { LockError } = require('redlatch');
  const copies = Object.values(require.cache).map((module) => module.exports?.LockError);
  assert.deepEqual([...new Set(copies.filter(Boolean))], [LockError]);
}

main();
