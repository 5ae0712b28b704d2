import type { SemaphoreLockOptions } from '../api.js';

/** The checked options of one call. */
export interface CallOptions {
  readonly startedAt: number;
  /** How long Redis or a holder may take: 0 for the request timeout, `Infinity` for no limit. */
  readonly waitMs: number;
  /** It does not wait for a holder. */
  readonly once: boolean;
  readonly signal: AbortSignal | undefined;
  readonly leaseMs: number;
  /** Whether the watchdog keeps the lease up. */
  readonly renews: boolean;
  readonly maxHoldMs: number;
  readonly minHoldMs: number;
  readonly label: string | undefined;
  readonly permits: number;
  /** Whether the call is part of a running callback, which `close()` lets finish. */
  readonly isInCallback: (() => boolean) | undefined;
}

export function toCallOptions(
  startedAt: number,
  options: SemaphoreLockOptions | undefined,
  waitMs: number,
  watchdogMs: number,
  isInCallback?: () => boolean,
): CallOptions {
  return {
    startedAt,
    waitMs: options?.waitMs ?? waitMs,
    once: (options?.waitMs ?? waitMs) === 0,
    signal: options?.signal,
    leaseMs: options?.leaseMs ?? watchdogMs,
    renews: options?.leaseMs === undefined,
    maxHoldMs: options?.maxHoldMs ?? Infinity,
    minHoldMs: options?.minHoldMs ?? 0,
    label: options?.label,
    permits: options?.permits ?? 1,
    isInCallback,
  };
}

/** Whether the hold is anything but a renewed lease that ends at its unlock. */
export function hasLimits({ renews, minHoldMs, maxHoldMs }: CallOptions): boolean {
  return !renews || minHoldMs > 0 || maxHoldMs < Infinity;
}
