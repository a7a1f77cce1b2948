/** Each routine loads when it is first called. A native `import()` would throw under plain Jest. */
export const routines = {
  audit: (): typeof import('./audit') => require('./audit'),
  backfill: (): typeof import('./backfill') => require('./backfill'),
  gaps: (): typeof import('./gaps') => require('./gaps'),
  importCounters: (): typeof import('./import-counters') => require('./import-counters'),
  list: (): typeof import('./list') => require('./list'),
  repair: (): typeof import('./repair') => require('./repair'),
  restart: (): typeof import('./restart') => require('./restart'),
  seed: (): typeof import('./seed') => require('./seed'),
  split: (): typeof import('./split') => require('./split'),
};
