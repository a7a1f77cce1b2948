#!/usr/bin/env node
import { Command } from 'commander';
import { auditCommand } from './commands/audit';
import { backfillCommand } from './commands/backfill';
import { indexCommand } from './commands/build-index';
import { gapsCommand } from './commands/gaps';
import { importCommand } from './commands/import';
import { listCommand } from './commands/list';
import { repairCommand } from './commands/repair';
import { restartCommand } from './commands/restart';
import { seedCommand } from './commands/seed';
import { splitCommand } from './commands/split';
import { advise, exit, fail, oneLine } from './failure';

const program = new Command('mongoose-nextval')
  .description('Adopts collections and manages counters for the mongoose-nextval plugin.')
  .version(require('../../package.json').version)
  .addHelpText(
    'after',
    '\nExample:\n  mongoose-nextval audit --uri mongodb://localhost/shop --models models.js',
  )
  .configureOutput({ outputError: (message, write) => write(`${oneLine(message)}\n`) })
  .exitOverride();

for (const command of [
  auditCommand(),
  gapsCommand(),
  seedCommand(),
  repairCommand(),
  backfillCommand(),
  splitCommand(),
  indexCommand(),
  listCommand(),
  restartCommand(),
  importCommand(),
]) {
  program.addCommand(command.copyInheritedSettings(program));
}

// The reader has had enough, as with `list | head`.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  error.code === 'EPIPE' ? exit() : fail(error),
);
process.removeAllListeners('warning').on('warning', ({ message }) => {
  // The library's advice names its methods and options.
  advise(
    `warning: ${message.replace('"alsoRead"', '--also-read').replace(/(seed|audit)\(\)/g, '$1')}`,
  );
});
process.on('unhandledRejection', fail);
program.parseAsync().then(exit, fail);
