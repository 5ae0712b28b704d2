// What the simulator shares with the chaos run: how a history is recorded and judged.
export { check } from './check/check.js';
export { append, History } from './check/model.js';
export type { Call, Finding } from './check/model.js';
export type { Claim, Entry } from './history.js';
export { WATCHDOG_MS } from './plan.js';
export { Random } from './random.js';
export { Recorder } from './worker/recorder.js';
export { kindsOn } from './worker/targets.js';
export type { AnyLock, Target } from './worker/targets.js';
