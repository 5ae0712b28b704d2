import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { type Library, loadLibrary, type Settings } from '../library.js';
import type { Row, Run } from '../results.js';
import type { Scenario } from '../scenario.js';
import { SCENARIOS } from '../scenarios/index.js';

export interface Filters {
  scenario?: string[];
  library?: string[];
  bothAdapters?: boolean;
}

/** One library in one scenario, with the settings to choose from. */
export interface Entry {
  scenario: Scenario;
  candidates: Settings[];
  row: Row;
}

export async function loadLibraries(): Promise<(Library & { name: string })[]> {
  // The sources, since dist may still hold a library that has been removed.
  const files = readdirSync(new URL('../../src/libraries', import.meta.url));
  const names = files.map((file) => basename(file, '.ts'));
  return Promise.all(names.map(async (name) => ({ ...(await loadLibrary(name)), name })));
}

/** Keeps the items that a pattern names. A pattern is a label, or the start of one followed by `*`. */
function select<T>(what: string, items: T[], labels: (item: T) => string[], patterns: string[]): T[] {
  const matches = (item: T, pattern: string) =>
    labels(item).some((label) =>
      pattern.endsWith('*') ? label.startsWith(pattern.slice(0, -1)) : label === pattern,
    );
  const unknown = patterns.find((pattern) => !items.some((item) => matches(item, pattern)));
  if (unknown !== undefined) throw new Error(`No ${what} matches "${unknown}". --list shows them all.`);
  return items.filter((item) => patterns.some((pattern) => matches(item, pattern)));
}

/** Read from disk, since several packages do not export their manifest. */
function versionOf(name: string): string | undefined {
  const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
  const manifest = folders.map((folder) => join(folder, name, 'package.json')).find(existsSync);
  return manifest && (JSON.parse(readFileSync(manifest, 'utf8')) as { version: string }).version;
}

function takesPart(library: Library, { workload, rivals }: Scenario): boolean {
  return (
    (library.role === 'redlatch' || rivals.includes(library.role)) &&
    library.topologies.includes(workload.topology) &&
    library.kinds.includes(workload.kind) &&
    (library.accepts?.(workload) ?? workload.type === 'cycles')
  );
}

export async function plan(filters: Filters, run: Run): Promise<Entry[]> {
  const { scenario: wanted = ['targets'], library: named = ['*'], bothAdapters } = filters;
  const libraries = select('library', await loadLibraries(), ({ name, role }) => [name, role], named);
  const chosen = select('scenario', SCENARIOS, ({ id, group }) => [id, group, 'all'], wanted);

  const firstAdapter = libraries.find(({ role }) => role === 'redlatch');
  function entrants(scenario: Scenario) {
    const oneAdapter = !bothAdapters && (scenario.group === 'kinds' || scenario.group === 'scale');
    return libraries.filter((each) => takesPart(each, scenario) && (!oneAdapter || each === firstAdapter));
  }
  /** A scenario that is judged against Redlatch's own figure in another brings that figure with it. */
  const isBaseline = (library: (typeof libraries)[number], { id }: Scenario) =>
    library.role === 'redlatch' &&
    chosen.some(
      (other) =>
        other.targets.some((target) => target.of === 'self' && target.in === id) &&
        entrants(other).includes(library),
    );

  const entries = SCENARIOS.flatMap((scenario) =>
    libraries
      .filter(
        (each) =>
          (chosen.includes(scenario) && entrants(scenario).includes(each)) || isBaseline(each, scenario),
      )
      .map(({ name, role, package: packageName, settings }): Entry => {
        const candidates = settings(scenario.workload);
        const version = packageName && versionOf(packageName);
        const identity = { run, scenario: scenario.id, library: name, role, version };
        return {
          scenario,
          candidates,
          row: { ...identity, settings: candidates[0] ?? {}, samples: [], screening: [] },
        };
      }),
  );
  if (entries.length === 0) throw new Error('None of these libraries takes part in these scenarios.');
  return entries;
}
