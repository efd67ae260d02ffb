import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const FOLDERS = [
  'model',
  'workflows',
  'activities',
  'adapters',
  'api',
  'proxy',
  'workers',
  'cli',
  'scripts',
  'test',
];

/** Lets the files import only the named top-level folders, and from `types` only types. */
function layer(files, { values, types = [], also = [] }) {
  const depthOf = (depth) => `^(\\.\\./){${depth}}`;
  const banned = FOLDERS.filter((folder) => !values.includes(folder));
  // One entry for each depth, since a folder such as workers/proxy may share its name with a top-level one.
  return [1, 2, 3]
    .filter((depth) => depth >= files.split('/').length)
    .map((depth) => ({
      files: [`${files}/${'*/'.repeat(depth - files.split('/').length)}*.ts`],
      rules: {
        '@typescript-eslint/no-restricted-imports': [
          'error',
          {
            patterns: [
              ...banned.map((folder) => ({
                regex: `${depthOf(depth)}${folder}(/|$)`,
                allowTypeImports: types.includes(folder),
                message: `${files} may import ${values.join(', ')} only. See docs/architecture.md.`,
              })),
              ...also,
            ],
          },
        ],
      },
    }));
}

const only = (packages, message) => ({ regex: `^(?!\\.|(${packages})$)`, message });

const notOnSites = {
  regex: '/(adapters/store|api|activities/control|server)(/|$)',
  message: 'What runs on a site never loads the store or the API.',
};

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  {
    files: ['**/*.ts', '**/*.tsx'],
    ignores: ['test/**'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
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
  // An activity factory's return type is the contract that workflows import, so it is inferred.
  { files: ['activities/**'], rules: { '@typescript-eslint/explicit-function-return-type': 'off' } },
  { files: ['test/**/*.ts'], extends: [tseslint.configs.recommended] },

  layer('model', {
    values: ['model'],
    also: [only('zod', 'Workflows bundle the model, so it does no I/O.')],
  }),
  layer('workflows', {
    values: ['workflows', 'model'],
    types: ['activities'],
    also: [only('zod|async-mutex|@temporalio/(workflow|common)', 'Workflow code must be deterministic.')],
  }),
  layer('adapters', { values: ['adapters', 'model'] }),
  layer('activities', { values: ['activities', 'model', 'adapters'] }),
  layer('activities/node', { values: ['model', 'adapters'], also: [notOnSites] }),
  layer('activities/proxy', { values: ['model', 'adapters', 'proxy'], also: [notOnSites] }),
  layer('api', { values: ['api', 'model', 'adapters'], types: ['workflows'] }),
  layer('proxy', { values: ['proxy', 'model', 'adapters'], also: [notOnSites] }),
  layer('workers', { values: ['workers', 'model', 'adapters', 'activities', 'api', 'proxy'] }),
  ['workers/node', 'workers/proxy'].map((files) =>
    layer(files, { values: ['workers', 'model', 'adapters', 'activities', 'proxy'], also: [notOnSites] }),
  ),
  // The rule does not see import(), which is how the CLI loads a worker or an adapter when it needs one.
  layer('cli', { values: ['cli', 'model'], types: ['workers', 'adapters'] }),
);
