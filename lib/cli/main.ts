#!/usr/bin/env node
/** The entry point of the command line. It registers the commands and handles their failures. */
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

// EPIPE means that the reader has closed the pipe, as in `list | head`. That is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') exit();
  else fail(error);
});
// Node's own listener would print each warning a second time.
process.removeAllListeners('warning');
process.on('warning', ({ message }) => advise(`warning: ${inCommandLineTerms(message)}`));
process.on('unhandledRejection', fail);
program.parseAsync().then(exit, fail);

/**
 * A warning's advice names the library's options and methods, and this puts the flags and commands
 * in their place. A process warning carries only its text and a code, so the text is edited.
 */
function inCommandLineTerms(message: string): string {
  return message.replace('"alsoRead"', '--also-read').replace(/(seed|audit)\(\)/g, '$1');
}
