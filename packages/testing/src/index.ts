/// <reference lib="esnext.disposable" preserve="true" />
export { findRedis, installFromConda } from './binary.js';
export { startCluster, type ClusterOptions, type RedisCluster } from './cluster.js';
export {
  adapterConformance,
  type ConformanceConnect,
  type ConformanceSuite,
  type ConformanceTarget,
} from './conformance/index.js';
export { startProxy, type FaultProxy } from './proxy.js';
export { startReplicated, type ReplicatedOptions, type ReplicatedRedis } from './replicated.js';
export { startSentinel, type RedisSentinel, type SentinelOptions } from './sentinel.js';
export { startRedis, type RedisOptions, type RedisServer } from './server.js';
export { waitFor, type WaitForOptions } from './wait-for.js';
