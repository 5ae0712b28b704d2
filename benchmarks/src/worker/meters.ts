export function cpuMicros(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

/** Bytes that survive a full collection, those of buffers included. */
export function liveBytes(): number {
  if (!globalThis.gc) throw new Error('Workers need --expose-gc');
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}
