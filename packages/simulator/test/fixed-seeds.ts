/** Every scenario, topology, kind of lock and default fault occurs among them. */
export const FIXED_SEEDS = Array.from({ length: 100 }, (_, index) => index + 1);
