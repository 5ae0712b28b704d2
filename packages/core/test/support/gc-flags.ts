/** For child processes. They save a fifth of the CPU that loading a Redis client takes. */
export const GC_FLAGS = ['--single-threaded-gc', '--min-semi-space-size=16'];
