// A row of lib/'s folders imports only from itself and the rows above it. See CONTRIBUTING.md.
const LAYERS = [
  'support|seams',
  'values|options',
  'model',
  'scan',
  'counter|settings',
  'syntax',
  'transactions',
  'numbering',
  'writes/common',
  'writes/save-steps',
  'writes/gapless-save',
  'writes/update-steps',
  'writes/drafts',
  'writes/bulk-steps',
  'writes/[^/]+[.]ts',
  'plugin',
  'routines',
  'handle',
  'cli',
];

module.exports = {
  forbidden: [
    { name: 'no-circular', severity: 'error', from: {}, to: { circular: true } },
    ...LAYERS.slice(0, -1).map((folders, index) => ({
      name: 'imports-go-one-way',
      severity: 'error',
      from: { path: `^lib/(${folders})(/|$)` },
      to: { path: `^lib/(${LAYERS.slice(index + 1).join('|')})(/|$)` },
    })),
  ],
  // Imports of types count too.
  options: { includeOnly: '^lib/', tsPreCompilationDeps: true },
};
