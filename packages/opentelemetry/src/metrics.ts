import type { Attributes, Histogram, Meter } from '@opentelemetry/api';
import type { LockEvent, UnfencedHold } from 'redlatch';
import type { Reporter } from './reporter.js';

/** In seconds. The SDK's default buckets are made for milliseconds. */
const BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

export function metricReporter(meter: Meter, groupOf?: (name: string) => string | undefined): Reporter {
  const seconds = (name: string, description: string): Histogram =>
    meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: BUCKETS } });
  const waits = seconds('redlatch.wait.duration', 'Time from asking for a lock to the outcome');
  const holds = seconds('redlatch.hold.duration', 'Time from acquiring a lock to releasing or losing it');
  const active = meter.createUpDownCounter('redlatch.holds.active', { description: 'Holds now in force' });
  const contentions = meter.createCounter('redlatch.contentions', { description: 'Times a lock was busy' });
  const losses = meter.createCounter('redlatch.losses', { description: 'Holds lost before their unlock' });
  const renewalFailures = meter.createCounter('redlatch.renewal.failures', {
    description: 'Renewals that Redis did not confirm',
  });

  /** A hold that began before the instrumentation did must not be counted down. */
  const counted = new Map<UnfencedHold, Attributes>();

  const attributesOf = ({ name, kind }: LockEvent): Attributes => {
    const group = groupOf?.(name);
    return { 'redlatch.kind': kind, ...(group !== undefined && { 'redlatch.group': group }) };
  };
  const record = (histogram: Histogram, ms: number, event: LockEvent, outcome: string): void => {
    histogram.record(ms / 1000, { ...attributesOf(event), 'redlatch.outcome': outcome });
  };
  const countDown = (hold: UnfencedHold): void => {
    const attributes = counted.get(hold);
    if (counted.delete(hold)) active.add(-1, attributes);
  };

  return {
    listeners: {
      acquired(event) {
        record(waits, event.waitedMs, event, 'acquired');
        const attributes = attributesOf(event);
        counted.set(event.hold, attributes);
        active.add(1, attributes);
      },
      timedOut(event) {
        record(waits, event.waitedMs, event, 'timed_out');
      },
      failed(event) {
        record(waits, event.waitedMs, event, 'failed');
      },
      released(event) {
        countDown(event.hold);
        record(holds, event.heldMs, event, 'released');
      },
      lost(event) {
        countDown(event.hold);
        record(holds, event.heldMs, event, 'lost');
        losses.add(1, attributesOf(event));
      },
      contended(event) {
        contentions.add(1, attributesOf(event));
      },
      renewalFailed(event) {
        renewalFailures.add(1, attributesOf(event));
      },
    },
    finish() {
      for (const hold of counted.keys()) countDown(hold);
    },
  };
}
