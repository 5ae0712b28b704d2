// jest's Node environment, without the costs that fall on all code inside it.
const { AsyncLocalStorage } = require('node:async_hooks');
const { runInContext } = require('node:vm');
const { TestEnvironment } = require('jest-environment-node');

/** Built-ins that no test replaces. */
const CONSTANTS =
  'Array, Boolean, Error, JSON, Map, Math, Number, Object, Promise, Reflect, Set, String, Symbol, WeakMap, WeakRef, WeakSet';
const { isPrototypeOf } = Object.prototype;

// Before Node 24, each storage that was ever used slows every promise, and each test file makes its own.
const storages = new Set();
const { run } = AsyncLocalStorage.prototype;
AsyncLocalStorage.prototype.run = function (...args) {
  storages.add(this);
  return run.apply(this, args);
};

// With it, every child process parses all root certificates as it starts.
delete process.env.NODE_EXTRA_CA_CERTS;

module.exports = class extends TestEnvironment {
  constructor(...args) {
    super(...args);
    // So that errors from Node and from the packages in runtime.js pass `instanceof`, as they do outside jest.
    const inner = this.global.Error;
    Object.defineProperty(inner, Symbol.hasInstance, {
      value(value) {
        return isPrototypeOf.call(this.prototype, value) || (this === inner && value instanceof Error);
      },
    });
    // Reading a global of the sandbox calls into C++ and through a proxy. Reading a constant does not.
    runInContext(`const { ${CONSTANTS} } = globalThis;`, this.context);
  }

  async teardown() {
    for (const storage of storages) storage.disable();
    storages.clear();
    await super.teardown();
  }
};
