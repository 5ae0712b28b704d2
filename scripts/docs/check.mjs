// Type-checks every TypeScript sample of the manual against the built packages. See ambient.d.ts for the rules.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { samplesIn } from './samples.mjs';

process.chdir(fileURLToPath(new URL('../..', import.meta.url)));

const manual = readdirSync('docs', { recursive: true }).map((file) => join('docs', file));
const pages = process.argv.length > 2 ? process.argv.slice(2) : ['README.md', ...manual];

// Blank lines stand in for the text above a sample, so that errors carry the page's line numbers.
const sources = new Map(
  pages
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      samplesIn(page)
        .filter(({ language }) => language === 'ts')
        .map(({ code, linesAbove }) => [`${page}.${linesAbove}.mts`, '\n'.repeat(linesAbove) + code]),
    ),
);

const { options } = ts.parseJsonConfigFileContent(
  {
    extends: './tsconfig.base.json',
    files: ['scripts/docs/ambient.d.ts'],
    compilerOptions: {
      noEmit: true,
      composite: false,
      declaration: false,
      experimentalDecorators: true,
      types: ['node', 'jest'],
    },
  },
  ts.sys,
  process.cwd(),
);
const host = ts.createCompilerHost(options);
host.readFile = (file) => sources.get(file) ?? ts.sys.readFile(file);

const program = ts.createProgram(['scripts/docs/ambient.d.ts', ...sources.keys()], options, host);
const problems = ts.getPreEmitDiagnostics(program);
console.error(ts.formatDiagnostics(problems, host).replaceAll(/(?<=\.md)\.\d+\.mts/g, ''));
console.log(`${sources.size} samples, ${problems.length} errors`);
if (problems.length > 0 || sources.size === 0) process.exitCode = 1;
