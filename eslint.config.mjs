import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// A folder of lib/ imports only from those before it, so there are no cycles between them.
const layers = [
  'support',
  'sequence',
  'schema',
  'stored',
  'counter',
  'numbering',
  'writes',
  'plugin',
  'routines',
  'handle',
  'cli',
];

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
    },
  },
  layers.slice(0, -1).map((layer, index) => ({
    files: [`lib/${layer}/**`],
    rules: {
      'no-restricted-imports': [
        'error',
        { patterns: layers.slice(index + 1).map((later) => `../**/${later}/*`) },
      ],
    },
  })),
);
