// Jest's filter for `npm run test:quick`. It leaves out these folders and files of `__tests__`.
const path = require('node:path');

const SLOW = [
  // These start processes or the compiler.
  'cli/',
  'dev/',
  'docs/',
  'counter/cache.test.ts',
  'counter/increments.test.ts',
  'counter/earlier-releases.test.ts',
  'counter/standalone.test.ts',
  'plugin/types.test.ts',
  // These try generated cases, or every combination.
  'reference/',
  'numbering/random-mixes.test.ts',
  'scan/same-as-1.2.test.ts',
  'writes/drafts/judged-as-stored.test.ts',
  'writes/differential.test.ts',
  'writes/drafts/costs.test.ts',
  'writes/drafts/races.test.ts',
  'writes/request-bodies.test.ts',
  'writes/failed-commands.test.ts',
  'writes/insert-paths.test.ts',
  'writes/stored-numbers.test.ts',
  // These write much data, or wait for time limits.
  'counter/failures.test.ts',
  'counter/under-load.test.ts',
  'writes/gapless-save/shared-saves.test.ts',
  'writes/gapless-save/failures.test.ts',
  'writes/drafts/many-lines.test.ts',
  'transactions/callers-transactions.test.ts',
  'routines/backfill.test.ts',
  'settings/settings.test.ts',
].map((name) => path.join(__dirname, '..', '__tests__', name));

function isQuick(file) {
  return !SLOW.some((slow) => file.startsWith(slow));
}

module.exports = (files) => ({ filtered: files.filter(isQuick) });
