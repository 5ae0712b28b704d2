import * as Plot from '@observablehq/plot';
import { parseHTML } from 'linkedom';
import { type Row, spread } from '../results.js';
import { type Metric, METRICS } from '../scenario.js';
import { formatNumber } from './format.js';

const COLOURS: Record<Row['role'], string> = {
  redlatch: '#c62f25',
  peer: '#6f8fb3',
  redisson: '#d9a03f',
  limit: '#c4c4c4',
};

/** Medians as bars, best first, with a line from the lowest repeat to the highest. Undefined without two bars. */
export function barChart(
  title: string,
  metric: Metric,
  rows: Row[],
  label: (row: Row) => string,
): string | undefined {
  const higherIsBetter = metric === 'throughput';
  const bars = rows
    .flatMap((row) => {
      const figures = spread(row, metric);
      return figures ? [{ ...figures, row, label: label(row) }] : [];
    })
    .sort((a, b) => (higherIsBetter ? b.median - a.median : a.median - b.median));
  if (bars.length < 2) return undefined;
  type Bar = (typeof bars)[number];

  const heading = { frameAnchor: 'top-left', dx: -265, textAnchor: 'start' } as const;
  const svg = Plot.plot({
    document: parseHTML('<html></html>').document,
    width: 790,
    height: 85 + 24 * bars.length,
    marginLeft: 280,
    marginRight: 120,
    marginTop: 55,
    x: { label: null, grid: true, ticks: 5, tickFormat: formatNumber },
    y: { label: null, tickSize: 0, domain: bars.map((bar) => bar.label) },
    marks: [
      Plot.text([title], { ...heading, dy: -42, fontSize: 14, fontWeight: 'bold' }),
      Plot.text([`${METRICS[metric]}; ${higherIsBetter ? 'higher' : 'lower'} is better`], {
        ...heading,
        dy: -22,
      }),
      Plot.barX(bars, { x: 'median', y: 'label', fill: ({ row }: Bar) => COLOURS[row.role] }),
      Plot.ruleY(bars, { x1: 'min', x2: 'max', y: 'label' }),
      Plot.text(bars, {
        x: 'max',
        y: 'label',
        text: ({ median, row }: Bar) => formatNumber(median) + (row.samples.length > 0 ? '' : ' (screening)'),
        textAnchor: 'start',
        dx: 5,
      }),
    ],
  });
  svg.setAttribute('xmlns', 'http://www.w3.org/2000/svg');
  svg.setAttribute('color', '#222');
  svg.setAttribute('font-size', '12');
  // Its own background keeps the chart legible on a dark page.
  return svg.outerHTML.replace('>', '><rect width="100%" height="100%" fill="white"/>');
}
