import { fileURLToPath } from 'node:url';
import js from '@eslint/js';
import { defineConfig, includeIgnoreFile } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** The core's folders, top first. Each imports only from those after it, types included. */
const LAYERS = ['locks', 'ownership', 'leases', 'store', 'runtime'];

function withoutImports(folder, forbidden) {
  const patterns = [
    {
      regex: `^(\\.\\./)+(${['client', 'index', ...forbidden].join('|')})(/|\\.js$)`,
      message: 'Imports go one way. See docs/architecture.md.',
    },
  ];
  return {
    files: [`packages/core/src/${folder}/**/*.ts`],
    rules: { 'no-restricted-imports': ['error', { patterns }] },
  };
}

export default defineConfig(
  includeIgnoreFile(fileURLToPath(new URL('.gitignore', import.meta.url))),
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', ignoreRestSiblings: true, ignoreUsingDeclarations: true },
      ],
    },
  },
  {
    files: ['packages/*/src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      // A caller's error and a signal's reason are passed on as they are, whatever their type.
      '@typescript-eslint/prefer-promise-reject-errors': ['error', { allowThrowingUnknown: true }],
      // `async` without `await` turns a throw into a rejection, which the public API promises.
      '@typescript-eslint/require-await': 'off',
    },
  },
  LAYERS.map((folder, index) => withoutImports(folder, [...LAYERS.slice(0, index), 'connections'])),
  withoutImports('connections', LAYERS.slice(0, -1)),
  {
    files: ['**/test/**'],
    languageOptions: { globals: globals.jest },
    rules: { '@typescript-eslint/no-explicit-any': 'off', '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: ['**/*.{js,cjs}'],
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
);
