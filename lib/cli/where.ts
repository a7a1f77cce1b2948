import { Option } from 'commander';
import { filterFrom, WHERE_RULES, type Filter, type Where } from '../routines/where';
import type { Sequence } from '../schema/sequences';
import { fromJson, objectFlag } from './extended-json';
import { UsageError } from './failure';
import { dateFlag, type CommonFlags } from './flags';

/** The flags that pick some of a sequence's counters. */
export interface WhereFlags extends CommonFlags {
  where?: string;
  date?: Date;
}

export function whereFlags(): Option[] {
  return [whereFlag(), dateFlag('all periods')];
}

export function whereFlag(): Option {
  return new Option('--where <json>', 'only these values of scope paths').argParser(objectFlag);
}

export function whereFrom(sequence: Sequence, { where, date }: WhereFlags): Where {
  const scope = Object(fromJson(sequence, where));
  const paths = sequence.definition.scope;
  const unknown = Object.keys(scope).find((path) => !paths.includes(path));
  if (unknown)
    throw new UsageError(
      `--where names "${unknown}". Use only the sequence's scope paths: [${paths.join(', ')}].`,
    );
  return { scope, date };
}

export function filterOf(sequence: Sequence, flags: WhereFlags): Filter {
  return filterFrom(sequence, whereFrom(sequence, flags), WHERE_RULES);
}
