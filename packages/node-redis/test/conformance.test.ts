import { testConformance } from '../../ioredis/test/conformance';
import { connectNodeRedis, versions } from './clients';

const TOPOLOGIES = { standalone: 'standalone', pool: 'standalone', sentinel: 'sentinel', cluster: 'cluster' };

testConformance(
  versions.flatMap(([version, redis]) => {
    const { BLOB_STRING, NUMBER } = redis.RESP_TYPES;
    const typeMapping = { [BLOB_STRING]: Buffer, [NUMBER]: String };
    // node-redis 5 has no key prefix and ignores the option.
    const options = { keyPrefix: 'app[1]*:', commandOptions: { typeMapping } };
    return Object.entries(TOPOLOGIES).map(([kind, topology]) => ({
      title: `${version}, ${kind}`,
      topology,
      connect: (target) => connectNodeRedis(redis, kind, target, options),
    }));
  }),
);
