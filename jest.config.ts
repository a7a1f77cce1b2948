/** @jest-config-loader-options {"transpileOnly": true} */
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
  // A worker keeps the modules of each file that it has run, and slows down as its heap grows.
  workerIdleMemoryLimit: '400MB',
  // The default is in the temp folder, and each run has a temp folder of its own.
  cacheDirectory: '<rootDir>/.cache/jest',
  // The tests run the command line in child processes, where Jest can't see which lines run.
  collectCoverageFrom: ['lib/**/*.ts', '!lib/cli/**'],
  testTimeout: 180_000,
};

export default config;
