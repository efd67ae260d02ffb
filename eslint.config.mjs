import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import tseslint from 'typescript-eslint';

/** What each folder may import beside itself. docs/contributing.md says what they hold. */
const MAY_IMPORT = {
  model: [],
  workflows: ['model', 'activities'],
  activities: ['model', 'adapters', 'services', 'node', 'proxy'],
  services: ['model', 'adapters'],
  node: ['model', 'adapters'],
  proxy: ['model', 'adapters'],
  adapters: ['model'],
  api: ['model', 'services', 'adapters'],
  client: ['model'],
  cli: ['model', 'client', 'workers', 'adapters'],
  workers: ['model', 'activities', 'services', 'node', 'proxy', 'adapters', 'api'],
};

const FOLDERS = [...Object.keys(MAY_IMPORT), 'scripts', 'test'];
const SERVER = ['adapters/store', 'services', 'api', 'activities/control', 'workers/server'];
const codeOf = (site) => [site, `activities/${site}`, `workers/${site}`];

const BORDERS = [
  ...Object.entries(MAY_IMPORT).map(([target, allowed]) => ({
    target,
    from: FOLDERS.filter((folder) => folder !== target && !allowed.includes(folder)),
    message: `${target} may import only: ${allowed.join(', ') || 'itself'}.`,
  })),
  {
    target: [...codeOf('node'), ...codeOf('proxy'), 'adapters/gateway'],
    from: SERVER,
    message: "What runs on a site never loads the server's code.",
  },
  { target: [...SERVER, ...codeOf('proxy')], from: codeOf('node'), message: 'That runs only on a node.' },
  { target: [...SERVER, ...codeOf('node')], from: codeOf('proxy'), message: 'That runs only in a proxy.' },
];

const restricting = (files, ...patterns) => ({
  files,
  rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
});
const onlyPackages = (names, message) => ({ regex: `^(?!\\.|(${names.join('|')})$)`, message });
const onlyTypesOf = (folders, message) => ({
  regex: `^(\\.\\./)+(${folders})(/|$)`,
  allowTypeImports: true,
  message,
});

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  {
    files: ['**/*.ts', '**/*.tsx'],
    ignores: ['test/**'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts', '.tsx'],
      // An import() names the compiled file.
      'import-x/resolver-next': [
        createNodeResolver({ extensions: ['.ts', '.tsx'], extensionAlias: { '.js': ['.ts'] } }),
      ],
    },
    rules: {
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones: BORDERS }],
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/consistent-type-imports': 'error',
      eqeqeq: 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'ObjectExpression > SpreadElement > ObjectExpression',
          message: 'Write its fields in place.',
        },
        {
          selector: 'VariableDeclarator[id.type="ArrayPattern"][init.type="ArrayExpression"]',
          message: 'Declare each by itself.',
        },
      ],
    },
  },
  // The return type of a factory of steps is the contract that workflows import, so it is inferred.
  {
    files: ['activities/**', 'services/**'],
    rules: { '@typescript-eslint/explicit-function-return-type': 'off' },
  },
  { files: ['test/**/*.ts'], extends: [tseslint.configs.recommended] },

  restricting(
    ['model/**'],
    onlyPackages(
      ['zod', 'filesize', 'pretty-ms', '@date-fns/tz', '@exodus/bytes/.*'],
      'Workflows bundle the model, so it does no I/O.',
    ),
  ),
  restricting(
    ['workflows/**'],
    onlyPackages(
      ['zod', 'async-mutex', '@temporalio/(workflow|common)'],
      'Workflow code must be deterministic.',
    ),
    onlyTypesOf('activities', 'A workflow calls activities through Temporal, and imports only their types.'),
  ),
  restricting(['cli/**'], onlyTypesOf('workers|adapters', 'Use import(), or every command would load this.')),
);
