import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const counterOf = {
  group: ['**/counter'],
  importNames: ['counterOf'],
  message: 'Get a counter from numbering/target.ts.',
};

const globalTimer = (name) => ({
  name,
  message: "Import it from support/timers.ts. An application's tests may fake the global one.",
});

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
      'no-duplicate-imports': 'error',
      'no-restricted-globals': ['error', globalTimer('setTimeout'), globalTimer('clearTimeout')],
      // What loads on first use needs it: a native import() throws under plain Jest.
      '@typescript-eslint/no-require-imports': 'off',
    },
  },
  {
    files: ['lib/**/*.ts'],
    ignores: ['lib/numbering/target.ts', 'lib/counter/collation.ts'],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns: [counterOf] }] },
  },
);
