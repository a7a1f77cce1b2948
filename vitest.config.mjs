import { createRequire } from 'node:module';
import path from 'node:path';
import { defineConfig } from 'vitest/config';

const { resolve } = createRequire(import.meta.url);
const DIST = path.join(import.meta.dirname, 'dist');

// Loading Mongoose anew for each file, and warming it up, would take a fifth of the suite's time.
// So a worker loads it once, with the built package, and only the tests' own modules are reloaded.
export default defineConfig({
  resolve: {
    alias: [
      { find: /^mongoose$/, replacement: resolve(process.env.MONGOOSE ?? 'mongoose') },
      { find: /^(\.\.\/)+lib$/, replacement: path.join(DIST, 'index.js') },
      { find: /^(?:\.\.\/)+lib\/(.*)$/, replacement: path.join(DIST, '$1.js') },
    ],
  },
  test: {
    include: ['__tests__/**/*.test.ts'],
    globals: true,
    isolate: false,
    setupFiles: ['__tests__/support/each-file.ts'],
    server: { deps: { external: [/\.js$/] } },
    execArgv: ['--max-semi-space-size=32', '--require', resolve('./dev/use-mongoose.js')],
    restoreMocks: true,
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
