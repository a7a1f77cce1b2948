import { raiseCounters } from '../counter/raise';
import { sequenceError } from '../errors';
import type { Sequence } from '../schema/sequences';
import { nativeCollection } from '../seams/collections';
import type { CounterId } from '../sequence/scope';
import { lastCovering } from '../sequence/steps';
import { countOf, literal, toBigInt } from '../stored/expressions';
import { counterIdFrom, furthestOf } from '../stored/reading';
import { scopeExpression } from '../stored/scope-spellings';
import { wholeNumberExpression } from '../stored/whole-number';
import { inBatches } from '../support/batches';
import type { Data } from '../support/data';
import { isContainer } from '../support/paths';
import { aBoolean, anything } from '../support/rules';
import { checkArguments } from './arguments';
import { importEntries } from './import-entries';
import {
  importSource,
  type ImportEntriesOptions,
  type ImportOptions,
  type ImportSource,
} from './import-sources';
import { counterValues } from './list';
import { aggregateRows } from './rows';
import { seedFirst } from './seed';

/** What `importCounters` did. */
export interface ImportResult {
  /** How many counters were taken over. An old tool's duplicates of one counter count once. */
  imported: number;
}

export async function importCounters(
  sequence: Sequence,
  options: ImportOptions | ImportEntriesOptions,
): Promise<ImportResult> {
  const { from } = Object(options);
  if (isContainer(from) && (Symbol.iterator in from || Symbol.asyncIterator in from)) {
    checkArguments(sequence, options, { from: anything, dryRun: aBoolean });
    return { imported: await importEntries(sequence, Object(from), options.dryRun) };
  }
  const source = importSource(sequence, options as ImportOptions);
  const { steps, reset } = sequence.definition;
  if (reset || sequence.definition.settings) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'an old counter doesn\'t say which period of "reset" or "settings" it is for. Pass the counters themselves, as from: [{ scope, period, last }].',
    );
  }
  const old = nativeCollection(sequence.connection, source.collection);
  const read = <Row>(group: Data): AsyncGenerator<Row> => {
    const scope = sequence.scope.map((input, index) =>
      scopeExpression(input, source.scope[index] ?? null),
    );
    const fields = {
      number: wholeNumberExpression(source.value),
      size: { $add: [source.scopeSize] },
      scope: scope.length > 0 ? scope : literal([]),
    };
    return aggregateRows<Row>(
      sequence,
      [{ $match: source.filter }, { $project: fields }, { $group: group }],
      undefined,
      old,
    );
  };
  const { value: summary } = await read<Summary>({
    _id: null,
    unreadable: countOf({ $eq: ['$number', null] }),
    foreign: countOf({ $eq: ['$size', -1] }),
    widest: { $max: '$size' },
  }).next();
  requireImportable(sequence, source, summary);

  // Stored values come first: a counter that exists is never seeded automatically.
  if (!options.dryRun) await seedFirst(sequence);
  let imported = 0;
  const counters = read<{ _id: CounterId; last: unknown }>({
    _id: { scope: '$scope' },
    last: furthestOf(sequence, '$number'),
  });
  for await (const batch of inBatches(counters)) {
    const lasts = batch.map(({ _id, last }) => ({
      id: counterIdFrom(sequence, _id),
      last: lastCovering(steps, toBigInt(last)),
    }));
    const values = await counterValues(sequence, lasts, { isReadOnly: options.dryRun });
    if (!options.dryRun) await raiseCounters(values);
    imported += values.length;
  }
  return { imported };
}

interface Summary {
  readonly unreadable: number;
  readonly foreign: number;
  readonly widest: number;
}

function requireImportable(
  { name, definition }: Sequence,
  { collection, filter }: ImportSource,
  summary: Summary | undefined,
): void {
  const refuse = (problem: string): never => {
    throw sequenceError('INVALID_ARGUMENT', name, problem);
  };
  if (!summary)
    return refuse(
      `no counter in "${collection}" matches ${JSON.stringify(filter)}. Check "collection", and "id" or "model".`,
    );
  if (Number(summary.unreadable) > 0)
    refuse(`a counter in "${collection}" holds no whole number. Mend it, or check "valueField".`);
  if (Number(summary.foreign) > 0 || Number(summary.widest) !== definition.scope.length) {
    refuse(
      `the counters in "${collection}" are not scoped by [${definition.scope.join(', ')}]. Give "scope" the paths that the old tool counted by.`,
    );
  }
}
