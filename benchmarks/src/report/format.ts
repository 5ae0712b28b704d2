import type { Settings } from '../library.js';
import { type Metric, METRICS, type Sample } from '../scenario.js';

export const formatNumber = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 }).format;

export function describeSettings({ autoPipelining, retryMs, async }: Settings): string {
  const parts = [
    autoPipelining !== undefined && `pipelining ${autoPipelining ? 'on' : 'off'}`,
    retryMs !== undefined && `retry ${retryMs} ms`,
    async !== undefined && (async ? 'futures' : 'threads'),
  ];
  return parts.filter(Boolean).join(', ') || 'defaults';
}

export function describeSample(sample: Sample = {}): string {
  return (Object.entries(sample) as [Metric, number][])
    .filter(([metric]) => metric !== 'p50' && metric !== 'max')
    .map(([metric, value]) => `${METRICS[metric]}: ${formatNumber(value)}`)
    .join('; ');
}
