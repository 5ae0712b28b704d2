import { connectIoredis, versions } from './clients';
import { testConformance } from './conformance';

const options = { keyPrefix: 'app[1]*:', stringNumbers: true };

testConformance(
  ['standalone', 'sentinel', 'cluster'].flatMap((topology) =>
    versions.map(([version, ioredis]) => ({
      title: `${version}, ${topology}`,
      topology,
      connect: async (target) => connectIoredis(ioredis, topology, target, options),
    })),
  ),
);
