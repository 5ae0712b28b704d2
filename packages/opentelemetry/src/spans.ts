import { SpanStatusCode, type Attributes, type Span, type Tracer } from '@opentelemetry/api';
import { LockError, type Hold, type LockEvent, type UnfencedHold } from 'redlatch';
import type { Reporter } from './reporter.js';

function attributesOf({ name, kind, label }: LockEvent): Attributes {
  return { 'redlatch.name': name, 'redlatch.kind': kind, 'redlatch.label': label };
}

function end(span: Span | undefined, outcome: string, error?: unknown): void {
  if (!span) return;
  span.setAttribute('redlatch.outcome', outcome);
  if (error !== undefined) {
    const exception = error instanceof Error ? error : new Error('The wait was cancelled');
    span.setAttribute('error.type', exception instanceof LockError ? exception.code : exception.name);
    span.recordException(exception);
    span.setStatus({ code: SpanStatusCode.ERROR, message: exception.message });
  }
  span.end();
}

/** Spans start in the events that are emitted in the caller's async context, which makes them its children. */
export function spanReporter(tracer: Tracer): Reporter {
  const holdSpans = new Map<UnfencedHold, Span>();

  // A wait is known only once it is over, so its span is dated back.
  const waitSpan = (event: LockEvent & { waitedMs: number }): Span =>
    tracer.startSpan('redlatch.wait', {
      startTime: Date.now() - event.waitedMs,
      attributes: attributesOf(event),
    });

  const endHold = (hold: UnfencedHold, outcome: string, error?: Error): void => {
    end(holdSpans.get(hold), outcome, error);
    holdSpans.delete(hold);
  };

  return {
    listeners: {
      acquired(event) {
        end(waitSpan(event), 'acquired');
        const attributes = {
          ...attributesOf(event),
          'redlatch.reentered': event.reentered,
          'redlatch.fencing_token': (event.hold as Partial<Hold>).fencingToken,
        };
        holdSpans.set(event.hold, tracer.startSpan('redlatch.hold', { attributes }));
      },
      // A busy lock is an answer, not a fault: `tryLock()` meets one routinely.
      timedOut(event) {
        end(waitSpan(event), 'timed_out');
      },
      failed(event) {
        end(waitSpan(event), 'failed', event.error);
      },
      released({ hold, error }) {
        endHold(hold, 'released', error);
      },
      lost({ hold, error }) {
        endHold(hold, 'lost', error);
      },
    },
    finish() {
      for (const hold of holdSpans.keys()) endHold(hold, 'unobserved');
    },
  };
}
