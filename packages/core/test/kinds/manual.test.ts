import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { format } from 'node:util';
import { compileFunction } from 'node:vm';
import { Redis } from 'ioredis';
import ts from 'typescript';
import { scenario, waitFor } from '../support/index.js';

const PAGES = ['lock', 'fair-lock', 'read-write-lock', 'semaphore', 'multi-lock', 'striped-lock', 'latch'];

for (const page of PAGES) {
  scenario(
    `the example in ${page}.md prints what its comments say, and leaves nothing held`,
    async (scope) => {
      const text = readFileSync(join(__dirname, '../../../../docs/locks', `${page}.md`), 'utf8');
      const [, example] = /^## Example\n+```ts\n(.*?)^```/ms.exec(text)!;
      const promised = [...example.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(([, output]) => output);
      const program = ts.transpile(`async function example() {${example}}`, {
        target: ts.ScriptTarget.ES2022,
      });

      const locks = await scope.client();
      const redis = new Redis(scope.servers[0].url, { keyPrefix: `${scope.name}:` });
      scope.defer(() => redis.disconnect());
      const printed: string[] = [];
      const names = {
        locks,
        redis,
        Symbol,
        console: { log: (value: unknown) => printed.push(format(value)) },
      };
      await compileFunction(`${program}; return example();`, Object.keys(names))(...Object.values(names));

      expect(promised).not.toEqual([]);
      expect(printed).toEqual(promised);
      await waitFor(async () => (await locks.list()).length === 0);
    },
  );
}
