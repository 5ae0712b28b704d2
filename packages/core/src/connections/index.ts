export { createAdapter } from './create-adapter.js';
export type { ClusterDriver, Connection, DialRequest, Driver, Endpoint } from './driver.js';
export { routingKey } from './routing-key.js';
export { scriptArguments } from './script-arguments.js';
