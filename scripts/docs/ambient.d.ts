// What a ```ts sample in README.md or docs/ may use without declaring it. `npm run check:docs` compiles each sample
// strictly, as a module of its own with top-level await, so a sample imports or declares everything else.
// Add a name here if it stands for the reader's own code. Fence text that is not meant to compile as ```text.

declare const redis: import('ioredis').Redis;
declare const locks: import('redlatch').LockClient;
declare const redlock: import('redlatch').RedlockClient;
declare const lock: import('redlatch').Lock;
declare const hold: import('redlatch').Hold;
declare const signal: AbortSignal;

declare const order: { id: string };
declare function save(value: unknown, options?: { fence?: number; signal?: AbortSignal }): Promise<void>;
declare function work(...args: unknown[]): Promise<void>;
