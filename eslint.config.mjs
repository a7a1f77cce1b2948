import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// A folder of lib/ imports only from those before it. So the core, up to `writes`, imports no feature.
const layers = [
  'support',
  'sequence',
  'schema',
  'stored',
  'counter',
  'core',
  'writes',
  'features',
  'plugin',
  'routines',
  'handle',
  'cli',
];

// These wrap `core/target.ts`. All other code gets its counters from there.
const buildersOfCounters = [
  'lib/core/target.ts',
  'lib/features/collation.ts',
  'lib/features/settings/settings.ts',
];

function importRules(layer, mayBuildCounters) {
  const later = layers.slice(layers.indexOf(layer) + 1);
  // A sequence holds its numberer, so the lower folders name the core's types.
  const patterns = later.map((folder) => ({
    group: [`../**/${folder}/**`],
    allowTypeImports: folder === 'core',
    message: `lib/${layer} comes before lib/${folder}. See CONTRIBUTING.md.`,
  }));
  const counterOf = {
    group: ['**/counter'],
    importNames: ['counterOf'],
    message: 'Get a counter from core/target.ts.',
  };
  const loads = later.map((folder) => ({
    selector: `CallExpression[callee.name='require'][arguments.0.value=/\\W${folder}\\W/]`,
    message: `lib/${layer} comes before lib/${folder}. See CONTRIBUTING.md.`,
  }));
  return {
    '@typescript-eslint/no-restricted-imports': [
      'error',
      { patterns: mayBuildCounters ? patterns : [...patterns, counterOf] },
    ],
    'no-restricted-syntax': ['error', ...loads],
  };
}

export default tseslint.config(
  { ignores: ['**/dist', '.cache', 'coverage'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['**/*.{js,cjs}'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  { files: ['__tests__/**'], languageOptions: { globals: globals.jest } },
  {
    files: ['lib/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      // What loads on first use needs it: a native import() throws under plain Jest.
      '@typescript-eslint/no-require-imports': 'off',
    },
  },
  layers.map((layer) => ({ files: [`lib/${layer}/**`], rules: importRules(layer, false) })),
  { files: ['lib/seams/**'], rules: importRules('support', false) },
  buildersOfCounters.map((file) => ({
    files: [file],
    rules: importRules(file.split('/')[1], true),
  })),
);
