/** Each seed switches on some of these. docs/simulator.md describes them. */
export const FAULTS = [
  'delay',
  'drop',
  'repeat',
  'reorder',
  'partition',
  'pause',
  'kill',
  'late-delivery',
  'half-open',
] as const;

export type Fault = (typeof FAULTS)[number];
