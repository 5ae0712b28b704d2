import { metrics, trace, type MeterProvider, type TracerProvider } from '@opentelemetry/api';
import type { LockEvents, RedlockClient } from 'redlatch';
import { metricReporter } from './metrics.js';
import { spanReporter } from './spans.js';

export interface InstrumentOptions {
  /** Default: the global one. */
  tracerProvider?: TracerProvider;
  /** Default: the one that is global at the time of the call, so start the SDK first. */
  meterProvider?: MeterProvider;
  /** Maps a lock's name to one of a few values of the metric attribute `redlatch.group`. Default: none. */
  groupOf?: (name: string) => string | undefined;
}

const SCOPE = '@redlatch/opentelemetry';

/** Reports a client's locks as spans and metrics, until the returned function is called. */
export function instrumentLocks(locks: RedlockClient, options: InstrumentOptions = {}): () => void {
  const { tracerProvider = trace, meterProvider = metrics, groupOf } = options;
  const reporters = [
    spanReporter(tracerProvider.getTracer(SCOPE)),
    metricReporter(meterProvider.getMeter(SCOPE), groupOf),
  ];
  const subscriptions = reporters.flatMap(
    ({ listeners }) => Object.entries(listeners) as [keyof LockEvents, () => void][],
  );
  for (const [event, listener] of subscriptions) locks.on(event, listener);
  return () => {
    for (const [event, listener] of subscriptions) locks.off(event, listener);
    for (const { finish } of reporters) finish();
  };
}
