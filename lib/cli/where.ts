import { Option } from 'commander';
import type { Sequence } from '../model/sequence';
import {
  aPeriod,
  filterFrom,
  PERIOD_RULES,
  type Filter,
  type PeriodWhere,
} from '../routines/arguments';
import { list } from '../routines/list';
import { Survey } from '../routines/survey';
import type { Data } from '../support/data';
import { fromJson, objectFlag } from './extended-json';
import { UsageError } from './failure';
import { checked, dateFlag, type CommonFlags } from './flags';

/** The flags that pick some of a sequence's counters. */
export interface WhereFlags extends CommonFlags {
  where?: string;
  date?: Date;
  period?: string;
}

export function whereFlags(): Option[] {
  return [whereFlag(), dateFlag('all periods'), periodFlag()];
}

export function periodFlag(): Option {
  return new Option('--period <period>', 'or the period as list prints it, such as 2026')
    .argParser(checked({ ...aPeriod, expected: 'a period such as 2026, 2026-03 or 2026-03-31' }))
    .conflicts('date');
}

export function whereFlag(): Option {
  return new Option('--where <json>', 'only these values of scope paths').argParser(objectFlag);
}

export function whereFrom(sequence: Sequence, { where, date, period }: WhereFlags): PeriodWhere {
  const scope = (fromJson(sequence, where) ?? {}) as Data;
  const paths = sequence.definition.scope;
  const unknown = Object.keys(scope).find((path) => !paths.includes(path));
  if (unknown)
    throw new UsageError(
      `--where names "${unknown}". Use only the sequence's scope paths: [${paths.join(', ')}].`,
    );
  return { scope, date, period };
}

export function filterOf(sequence: Sequence, flags: WhereFlags): Filter {
  return filterFrom(sequence, whereFrom(sequence, flags), PERIOD_RULES);
}

/** A mistyped tenant would otherwise look like one without faults. */
export async function requireMatch(sequence: Sequence, flags: WhereFlags): Promise<void> {
  const given = ['where', 'period'].filter((name) => flags[name] !== undefined);
  if (given.length === 0) return;
  const filter = { ...filterOf(sequence, flags), date: undefined };
  const survey = new Survey(sequence, filter);
  for await (const rows of survey.rows())
    for (const row of rows) if (survey.selectsRow(row)) return;
  if (survey.invalid.length > 0 || !(await list(sequence, filter).next()).done) return;
  const named = given.map((name) => `--${name} ${flags[name]}`).join(' with ');
  throw new Error(
    `${named} matches no counter and no document. Check its spelling and types: list prints the counters.`,
  );
}
