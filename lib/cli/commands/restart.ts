/** The `restart` command, which sets the next number of one counter and prints what changed. */
import { Option, type Command } from 'commander';
import { countersCollectionOf } from '../../counter/command';
import { sequenceError } from '../../errors';
import { collationOf, collectionOf } from '../../model/sequence';
import { peekAt } from '../../numbering/draw';
import type { Target } from '../../numbering/target';
import { PERIOD_RULES } from '../../routines/arguments';
import { resolveWhere } from '../../routines/resolve-where';
import { restart, RestartRefusal } from '../../routines/restart';
import { codeOf } from '../../support/driver';
import { areSamePaths } from '../../support/paths';
import { aWholeNumber } from '../../support/rules';
import { after, fits } from '../../values/steps';
import { MissingDocument } from '../../values/user-functions';
import { reportedNumber, toValue } from '../../values/values';
import { defineCommand } from '../command';
import { objectFlag } from '../extended-json';
import { advise, messageOf, UsageError } from '../failure';
import { checked, dateFlag, dryRunFlag, integer, type CommonFlags } from '../flags';
import { table } from '../output';
import { documentsInScope, periodFlag, scopeIn } from '../where';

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
      const scope = scopeIn(sequence, where);
      const paths = sequence.definition.scope;
      if (!areSamePaths(Object.keys(scope ?? {}), paths)) {
        throw new UsageError(
          `--where must give exactly the sequence's scope paths: [${paths.join(', ')}].`,
        );
      }
      // The `true` makes this a read-only lookup. The counter is changed by `restart`, below.
      const target = await resolveWhere(sequence, { date, period, scope }, true, PERIOD_RULES);
      const isNew = !(await countersCollectionOf(sequence).findOne({ _id: target.counter.key }));
      // With no schema to cast it, an ObjectId that is given as text would name another counter.
      if (collection && !force && (await isScopeUnused(target))) {
        throw new Error(
          'no document has the scope in --where. Check its types (an ObjectId is {"$oid":"…"}), or pass --force for a new scope.',
        );
      }
      // A damaged counter can't be read, but a restart is how it is mended, so the command goes on.
      const [last] = await peekAt([target.counter], target.context).catch((error) =>
        codeOf(error) === 'UNSUPPORTED' ? [] : Promise.reject(error),
      );
      const next = await restart(sequence, { at, force, date, period, scope }, dryRun).catch(
        (error: unknown) => {
          throw error instanceof RestartRefusal ? withFlagNames(error, target) : error;
        },
      );
      if (isNew && (await isScopeUnused(target))) {
        advise(
          'warning: this is a new counter, and no document has the scope in --where. Check its spelling: list prints the counters.',
        );
      }
      return {
        result: { at: reportedNumber(sequence.definition, next) },
        text: describeRestart(target, { last, next, isNew }),
      };
    },
  });
}

/** Builds the command's own error for a refusal, which names flags in place of options. */
function withFlagNames(refusal: RestartRefusal, { counter }: Target): Error {
  const { problem, fix } = refusal.explain({ at: '--at', force: '--force' });
  return sequenceError(refusal.code, counter.sequence.name, `${problem} ${fix}`);
}

interface Restart {
  /** The last number before the restart. Undefined if the counter was damaged. */
  readonly last: bigint | undefined;
  readonly next: bigint;
  /** Whether no counter was stored before. */
  readonly isNew: boolean;
}

function describeRestart(target: Target, { last, next, isNew }: Restart): string {
  const { steps } = target.sequence.definition;
  const hadNext = last !== undefined && fits(steps, last, 1);
  const oldNext = hadNext ? withValue(target, after(steps, last, 1)) : 'none';
  return table([
    ['Counter', target.counter.key],
    ['Period', target.counter.id.period ?? 'none'],
    ['Old next', isNew ? 'none: created a new counter' : oldNext],
    ['New next', withValue(target, next)],
  ]);
}

/** Prints the number with the value that a document would get, such as `7 (INV-0007)`. */
function withValue({ sequence, id }: Target, number: bigint): string {
  try {
    const value = String(toValue(sequence.definition, number, id));
    return value === String(number) ? value : `${number} (${value})`;
  } catch (error) {
    // The counter is set by now, so the report must not fail. A format function that needs a
    // document is no fault, but any other error will also stop the application's writes.
    if (!(error instanceof MissingDocument)) advise(`warning: ${messageOf(error)}`);
    return String(number);
  }
}

/** Whether the counter has a scope that no document has. */
async function isScopeUnused({ sequence, id }: Target): Promise<boolean> {
  if (id.scope.length === 0) return false;
  const filter = {
    $and: sequence.scope.map((readPath, index) => documentsInScope(readPath, id.scope[index])),
  };
  const options = { collation: collationOf(sequence), projection: { _id: 1 } };
  return (await collectionOf(sequence).findOne(filter, options)) === null;
}
