import * as z from 'zod';
import type { RedisAdapter } from './adapter.js';
import { LockConfigError, quote } from './errors.js';

const MAX_TEXT_BYTES = 1024;
const MAX_TIMER_MS = 2 ** 31 - 1;
const MAX_COUNT = 2 ** 31 - 1;
const TEXT_RULE = `must be a non-empty, well-formed string of at most ${MAX_TEXT_BYTES} bytes`;

function isText(value: unknown): value is string {
  return (
    typeof value === 'string' &&
    value !== '' &&
    (value.length * 3 <= MAX_TEXT_BYTES || Buffer.byteLength(value) <= MAX_TEXT_BYTES) &&
    // Lone surrogates all encode alike, which would give two names one key.
    value.isWellFormed()
  );
}

function isAdapter(value: unknown): value is RedisAdapter {
  const adapter = value as Partial<RedisAdapter> | null | undefined;
  return typeof adapter?.run === 'function' && typeof adapter.openSubscriber === 'function';
}

function duration(least: number) {
  const error = `must be a number of milliseconds from ${least} to ${MAX_TIMER_MS}`;
  return z.number({ error }).min(least, { error }).max(MAX_TIMER_MS, { error }).overwrite(Math.ceil);
}

function whole(least: number, most: number) {
  const error = `must be a whole number from ${least} to ${most}`;
  return z.int({ error }).min(least, { error }).max(most, { error });
}

const text = z.custom<string>(isText, TEXT_RULE);
const adapter = z.custom<RedisAdapter>(
  isAdapter,
  'must be an adapter: wrap your client in ioredisAdapter() from @redlatch/ioredis or nodeRedisAdapter() from @redlatch/node-redis',
);
const client = {
  prefix: text
    .refine(
      (prefix) => !/[{}]/.test(prefix),
      'must not contain braces, which Redis Cluster reads as a hash tag',
    )
    .default('redlatch'),
  watchdogMs: duration(50).default(30_000),
};
const owner = { owner: text.optional() };
const wait = {
  waitMs: duration(0).optional(),
  signal: z.instanceof(AbortSignal, { error: 'must be an AbortSignal' }).optional(),
};
const call = {
  ...wait,
  leaseMs: duration(10).optional(),
  maxHoldMs: duration(1).optional(),
  minHoldMs: duration(0).optional(),
  label: z.custom<string>((label) => label === '' || isText(label), TEXT_RULE).optional(),
};

export const schemas = {
  client: z.strictObject({
    ...client,
    redis: adapter,
    replicas: z
      .union([z.literal('auto'), whole(0, 1000)], { error: 'must be "auto" or a whole number' })
      .default('auto'),
    replicaTimeoutMs: duration(1).default(500),
  }),
  redlock: z.strictObject({
    ...client,
    nodes: z
      .array(adapter.refine((node) => node.topology !== 'cluster', 'must be a single primary, not a Cluster'))
      .min(1, 'must name at least one server')
      .max(31, 'must name at most 31 servers')
      .refine(
        (nodes) => new Set(nodes.map((node) => node.address)).size === nodes.length,
        'must be independent servers, but the same server is given twice',
      ),
  }),
  lock: z.strictObject(owner),
  semaphore: z.strictObject({ ...owner, permits: whole(1, MAX_COUNT) }),
  striped: z.strictObject({ ...owner, stripes: whole(1, 2 ** 20) }),
  simple: z.strictObject({ ...owner, retryMs: duration(1).default(50) }),
  redisson: z.strictObject({ ...owner, fenced: z.boolean().default(false) }),
  names: z.array(text).min(1, 'must hold at least one name').max(10_000, 'must hold at most 10000 names'),
  call: z.strictObject(call),
  permitsCall: z.strictObject({ ...call, permits: whole(1, MAX_COUNT).optional() }),
  wait: z.strictObject(wait),
  latch: z.strictObject({ ttlMs: duration(1).default(7 * 24 * 3_600_000) }),
  count: whole(1, MAX_COUNT),
  extension: duration(1),
  close: z.strictObject({ waitMs: wait.waitMs }),
  transfer: z.strictObject({ leaseMs: duration(10) }),
  /** Stored format: tickets wait in job queues across deploys. */
  ticket: z
    .object({
      format: z.literal(1),
      name: z.string(),
      multi: z.boolean(),
      lead: whole(0, MAX_COUNT),
      parts: z.array(
        z.tuple([
          z.enum(['lock', 'fair', 'read', 'write', 'semaphore', 'striped', 'simple', 'redisson']),
          z.string(),
          whole(0, MAX_COUNT),
          z.string().regex(/^[\w-]+:\d+$/),
          z.int().min(0),
        ]),
      ),
      permits: whole(1, MAX_COUNT),
      minHoldMs: duration(0),
      label: call.label,
    })
    .refine(({ lead, parts }) => lead < parts.length),
  stripeKey: z.union([z.string(), z.number()], { error: 'must be a string or a finite number' }),
};

/** `subject` names the value in the error, which never shows the value itself: it might hold a password. */
export function parse<S extends z.ZodType>(
  schema: S,
  value: unknown,
  subject: string,
  lockName?: string,
): z.output<S> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = result.error.issues.slice(0, 3).map((issue) => {
    if (issue.code === 'unrecognized_keys' && schema instanceof z.ZodObject) {
      const unknown = issue.keys.slice(0, 3).map(quote).join(', ');
      return `unknown option ${unknown}; the options are ${Object.keys(schema.shape).join(', ')}`;
    }
    return `${issue.path.join('.') || subject} ${issue.message.replace(/^Invalid input:/, 'is invalid:')}`;
  });
  throw new LockConfigError(`${problems.join('; ')}.`, { lockName });
}

/** Checked without zod, since it runs for every lock object. */
export function checkName(name: unknown, subject = 'A lock name'): string {
  if (isText(name)) return name;
  throw new LockConfigError(`${subject} ${TEXT_RULE}.`);
}

export function checkFunction(fn: unknown, subject: string, lockName?: string): void {
  if (typeof fn !== 'function') throw new LockConfigError(`${subject} must be a function.`, { lockName });
}
