/** Each seed switches on some of these. docs/simulator.md describes them. */
export const DEFAULT_FAULTS = ['delay', 'drop', 'repeat', 'reorder', 'partition', 'pause', 'kill'] as const;

/** On only when asked for, because the lock client does not yet withstand them. */
export const EXTRA_FAULTS = ['late-delivery'] as const;

export type Fault = (typeof DEFAULT_FAULTS)[number] | (typeof EXTRA_FAULTS)[number];
