export const STOCK = 3000;
export const SHOPS = 4;
export const BUYERS_PER_SHOP = 100;
/** Enough that the stock sells out even with one shop dead. */
export const TRIES_PER_BUYER = 12;
/** The default is 30 s. A killed holder costs what is left of it. */
export const WATCHDOG_MS = 3000;

export type Mode = 'unlocked' | 'locked' | 'killed';

export interface Sale {
  readonly url: string;
  /** Starts every key of this sale, the lock's too. */
  readonly prefix: string;
  readonly mode: Mode;
}
