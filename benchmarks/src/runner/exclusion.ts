import type { Section } from '../worker/cycles.js';

/** How many stays began while the name was full: held by `permits` others, or by the other mode. */
export function countIntrusions(sections: Section[], permits: number): number {
  const insideByName = new Map<number, Section[]>();
  let intrusions = 0;
  for (const section of sections.toSorted((a, b) => a[2] - b[2])) {
    const [name, shared, entered] = section;
    const inside = (insideByName.get(name) ?? []).filter(([, , , left]) => left > entered);
    const writers = inside.filter(([, isReader]) => !isReader).length;
    if (shared ? writers > 0 : writers >= permits || writers < inside.length) intrusions++;
    insideByName.set(name, [...inside, section]);
  }
  return intrusions;
}

/** Throws unless the workers' own timings, and the counters that they raised in Redis, both show exclusion. */
export function checkExclusion(sections: Section[], permits: number, sold: number | undefined): void {
  const intrusions = countIntrusions(sections, permits);
  if (intrusions > 0)
    throw new Error(`Exclusion failed: ${intrusions} of ${sections.length} holds overlapped`);
  const sales = sections.filter(([, shared]) => !shared).length;
  if (sold !== undefined && sold !== sales) {
    throw new Error(`Exclusion failed: ${sales} sales were counted as ${sold}`);
  }
}
