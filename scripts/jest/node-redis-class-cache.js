// Stands in for node-redis's SingleEntryCache inside jest. node-redis builds a class of a thousand commands for each new
// set of options, the address included, which was up to two thirds of a suite's CPU time. The class depends only on the
// options below. Child processes use node-redis as it is.
const keyOf = ({ RESP, unstableResp3, modules = {}, functions, scripts } = {}) =>
  JSON.stringify([RESP, unstableResp3, Object.keys(modules), functions, scripts]);

class ClassCache {
  #classes = new Map();

  get(options) {
    return this.#classes.get(keyOf(options));
  }

  set(options, built) {
    this.#classes.set(keyOf(options), built);
  }
}

module.exports = ClassCache;
