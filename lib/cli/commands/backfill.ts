/** The `backfill` command. If Ctrl-C or the time budget stops it, it says how to resume. */
import { Option, type Command } from 'commander';
import { backfill, BACKFILL_RULES, type BackfillOptions } from '../../routines/backfill';
import type { Data } from '../../support/data';
import { defineCommand } from '../command';
import { fromJson, idFlag, objectFlag, shellWord } from '../extended-json';
import { warn } from '../failure';
import { checked, dryRunFlag, integer, requireValueType, type CommonFlags } from '../flags';
import { table } from '../output';
import { progressBar } from '../progress';

interface Flags
  extends
    CommonFlags,
    Pick<BackfillOptions, 'batchSize' | 'concurrency' | 'readPreference' | 'sort'> {
  filter?: string;
  from?: string;
  to?: string;
  timeBudgetMs?: number;
}

export function backfillCommand(): Command {
  const { batchSize, concurrency, timeBudgetMS, readPreference } = BACKFILL_RULES;
  return defineCommand<Flags>({
    name: 'backfill',
    description: 'number the documents that have no value',
    example: '--collection orders --field number --type number',
    flags: [
      new Option('--batch-size <integer>', 'documents for each write (default: 1000)').argParser(
        checked(batchSize, integer),
      ),
      new Option('--concurrency <integer>', 'writes in flight (default: 2)').argParser(
        checked(concurrency, integer),
      ),
      new Option('--filter <json>', 'number only the documents that match').argParser(objectFlag),
      new Option('--sort <path>', 'number in the order of this path (default: _id)').argParser(
        checked(BACKFILL_RULES.sort),
      ),
      new Option('--from <id>', 'the first _id, from split or a run that stopped').argParser(
        idFlag,
      ),
      new Option('--to <id>', 'the _id to stop before').argParser(idFlag),
      new Option('--time-budget-ms <integer>', 'start no batch after this long').argParser(
        checked(timeBudgetMS, integer),
      ),
      new Option('--read-preference <mode>', 'where to read (default: primary)').argParser(
        checked(readPreference),
      ),
      dryRunFlag(),
    ],
    check: requireValueType,
    async run(sequence, flags, takeInterrupt) {
      const signal = takeInterrupt();
      const progress = progressBar();
      const result = await backfill(sequence, {
        batchSize: flags.batchSize,
        concurrency: flags.concurrency,
        filter: fromJson(sequence, flags.filter) as Data | undefined,
        sort: flags.sort,
        from: fromJson(sequence, flags.from),
        to: fromJson(sequence, flags.to),
        timeBudgetMS: flags.timeBudgetMs,
        readPreference: flags.readPreference,
        dryRun: flags.dryRun,
        onProgress: progress && (({ numbered, total }) => progress.update(numbered, total)),
        signal,
      }).catch((error) => {
        progress?.end(false);
        throw error;
      });

      progress?.end(result.done);
      if (!result.done) {
        // A run with --from doesn't seed the counters, and a dry run hasn't seeded them either. So
        // after a dry run, the advice is to start from the beginning.
        const canSkip = result.resumeFrom !== null && !flags.dryRun;
        const how = canSkip ? `with --from ${shellWord(sequence, result.resumeFrom)}` : 'again';
        warn(`Stopped. To resume, run the same command ${how}`);
        if (signal.aborted) process.exitCode = 1;
      }
      const text = table([
        ['Numbered', result.numbered],
        ['Done', result.done ? 'yes' : 'no'],
      ]);
      return { result, text };
    },
  });
}
