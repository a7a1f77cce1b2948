import type { Config } from 'jest';

const config: Config = {
  testEnvironment: 'node',
  roots: ['<rootDir>/__tests__', '<rootDir>/lib'],
  testMatch: ['**/*.test.ts'],
  transform: {
    '\\.ts$': ['ts-jest', { tsconfig: { rootDir: '.' }, diagnostics: { ignoreCodes: [151002] } }],
  },
  moduleNameMapper: { '^mongoose$': process.env.MONGOOSE ?? '<rootDir>/node_modules/mongoose' },
  // Reading a global through Jest's sandbox is slow, and Mongoose reads these all the time.
  sandboxInjectedGlobals: [
    'Array',
    'ArrayBuffer',
    'Math',
    'Number',
    'Object',
    'RegExp',
    'String',
    'Symbol',
    'Uint8Array',
  ],
  // dev/test.js starts a server for each worker.
  maxWorkers: 2,
  testTimeout: 180_000,
};

export default config;
