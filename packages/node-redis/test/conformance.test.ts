import { adapterConformance } from '@redlatch/testing';
import { connectNodeRedis, versions } from './clients';

describe.each([
  ['standalone', 'standalone'],
  ['pool', 'standalone'],
  ['sentinel', 'sentinel'],
  ['cluster', 'cluster'],
])('%s', (kind, topology) => {
  const suite = adapterConformance(topology);
  afterAll(() => suite.stop());

  describe.each(versions)('%s', (_, redis) => {
    const { BLOB_STRING, NUMBER } = redis.RESP_TYPES;
    const typeMapping = { [BLOB_STRING]: Buffer, [NUMBER]: String };
    // node-redis 5 has no key prefix and ignores the option.
    const options = { keyPrefix: 'app[1]*:', commandOptions: { typeMapping } };
    for (const { name, run } of suite.cases) {
      test(name, () => run((target) => connectNodeRedis(redis, kind, target, options)));
    }
  });
});
