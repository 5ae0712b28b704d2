import { nodeRedisAdapter } from '@redlatch/node-redis';
import { createClient, createCluster } from 'redis';
import { redlatchThrough } from '../redlatch-locker.js';

export default redlatchThrough(async ({ servers, workload }) => {
  const nodes = servers.map((socket) => ({ socket }));
  if (workload.topology === 'cluster') {
    return [nodeRedisAdapter(await createCluster({ rootNodes: nodes }).connect())];
  }
  return Promise.all(nodes.map(async (node) => nodeRedisAdapter(await createClient(node).connect())));
});
