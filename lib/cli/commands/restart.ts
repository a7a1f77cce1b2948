import { Option, type Command } from 'commander';
import { collectionOf, type Sequence } from '../../model/sequence';
import { peekAt } from '../../numbering/draw';
import type { Target } from '../../numbering/target';
import { PERIOD_RULES } from '../../routines/arguments';
import { resolveWhere } from '../../routines/resolve-where';
import { restart } from '../../routines/restart';
import type { Data } from '../../support/data';
import { codeOf } from '../../support/driver';
import { areSamePaths } from '../../support/paths';
import { aWholeNumber } from '../../support/rules';
import { after, fits } from '../../values/steps';
import { reportedNumber, toValue } from '../../values/values';
import { defineCommand } from '../command';
import { fromJson, objectFlag } from '../extended-json';
import { messageOf, UsageError } from '../failure';
import { checked, dateFlag, dryRunFlag, integer, type CommonFlags } from '../flags';
import { table } from '../output';
import { periodFlag } from '../where';

interface Flags extends CommonFlags {
  at?: number | bigint;
  force?: boolean;
  where?: string;
  date?: Date;
  period?: string;
}

export function restartCommand(): Command {
  return defineCommand<Flags>({
    name: 'restart',
    description: 'choose the next number of one counter',
    example: `--models models.js --at 5000 --where '{"tenant":"north"}'`,
    flags: [
      new Option('--at <integer>', 'the next number (default: the start)').argParser(
        checked(aWholeNumber, integer),
      ),
      new Option('--where <json>', 'the value of each scope path').argParser(objectFlag),
      dateFlag('now'),
      periodFlag(),
      new Option('--force', 'go back even over stored values'),
      dryRunFlag(),
    ],
    needsValues: true,
    async run(sequence, { at, force, date, period, where, dryRun, collection }) {
      const scope = fromJson(sequence, where) as Data | undefined;
      const paths = sequence.definition.scope;
      if (!areSamePaths(Object.keys(scope ?? {}), paths)) {
        throw new UsageError(
          `--where must give exactly the sequence's scope paths: [${paths.join(', ')}].`,
        );
      }
      if (collection && scope && !force) await requireStored(sequence, scope);
      const target = await resolveWhere(sequence, { date, period, scope }, true, PERIOD_RULES);
      // A restart is also how a damaged counter is mended.
      const [last] = await peekAt([target.counter], target.context).catch((error) =>
        codeOf(error) === 'UNSUPPORTED' ? [] : Promise.reject(error),
      );
      const next = await restart(sequence, { at, force, date, period, scope }, dryRun).catch(
        (error: unknown) => {
          throw new Error(
            messageOf(error).replace('force: true', '--force').replace('"at"', '--at'),
          );
        },
      );
      return {
        result: { at: reportedNumber(sequence.definition, next) },
        text: describeRestart(target, last, next),
      };
    },
  });
}

function describeRestart(
  { sequence, id, counter }: Target,
  last: bigint | undefined,
  next: bigint,
): string {
  const { definition } = sequence;
  const shown = (number: bigint): string => {
    const value = String(toValue(definition, number, id));
    return value === String(number) ? value : `${number} (${value})`;
  };
  const hadNext = last !== undefined && fits(definition.steps, last, 1);
  return table([
    ['Counter', counter.key],
    ['Period', counter.id.period ?? 'none'],
    ['Old next', hadNext ? shown(after(definition.steps, last, 1)) : 'none'],
    ['New next', shown(next)],
  ]);
}

/** With no schema to cast it, an ObjectId that is given as text would name another counter. */
async function requireStored(sequence: Sequence, scope: Data): Promise<void> {
  const filter = Object.fromEntries(
    sequence.scope.map(({ name, path }) => [path, { $eq: scope[name] }]),
  );
  if (await collectionOf(sequence).findOne(filter)) return;
  throw new Error(
    'no document has the scope in --where. Check its types (an ObjectId is {"$oid":"…"}), or pass --force for a new scope.',
  );
}
