import { adapterConformance } from '@redlatch/testing';
import { connectIoredis, versions } from './clients';

describe.each(['standalone', 'sentinel', 'cluster'])('%s', (topology) => {
  const suite = adapterConformance(topology);
  afterAll(() => suite.stop());

  describe.each(versions)('%s', (_, ioredis) => {
    const options = { keyPrefix: 'app[1]*:', stringNumbers: true };
    for (const { name, run } of suite.cases) {
      test(name, () => run(async (target) => connectIoredis(ioredis, topology, target, options)));
    }
  });
});
