/**
 * Checks that a sequence which is given by flags is really the application's. There is no schema to
 * compare the flags with, so they are compared with the stored counters, indexes and values.
 */
import { countersNamed } from '../counter/key';
import { findCounters } from '../counter/store';
import type { Sequence } from '../model/sequence';
import { nameIn, FilteredScan } from '../routines/filtered-scan';
import { indexesOf } from '../routines/index-state';
import { areSamePaths } from '../support/paths';
import { isPeriodOf } from '../values/period';
import { isBlank } from '../values/values';
import { toJson } from './extended-json';

const FIX = "Give the flags that equal the schema's options, or use --models.";

/**
 * Catches a wrong or forgotten --scope or --reset, which would make the command use other counters.
 */
export async function requireFittingCounters(sequence: Sequence): Promise<void> {
  const { scope, reset } = sequence.definition;
  let keyWithOtherScope: string | undefined;
  let keyWithOtherPeriod: string | undefined;
  for await (const stored of findCounters(sequence, countersNamed(sequence.name))) {
    const name = nameIn(sequence, stored);
    if (!areSamePaths(Object.keys(name.scope), scope)) {
      keyWithOtherScope = stored.key;
      continue;
    }
    // One counter that fits is enough. The others may be left from earlier options.
    if (isPeriodOf(reset, name.period)) return;
    keyWithOtherPeriod = stored.key;
  }
  if (keyWithOtherPeriod) {
    throw new Error(
      `--reset doesn't fit the stored counters, such as ${keyWithOtherPeriod}. ${FIX}`,
    );
  }

  // A unique index with the right keys also shows that the scope is right.
  const { stale, isBuilt } = await indexesOf(sequence);
  if (isBuilt) return;
  if (keyWithOtherScope) {
    throw new Error(
      `--scope doesn't fit the stored counters, such as ${keyWithOtherScope}. ${FIX}`,
    );
  }
  if (stale.length > 0) {
    throw new Error(`--scope or --period-field doesn't fit the index ${stale[0]}. ${FIX}`);
  }
}

/**
 * Throws if there are stored values and none can be read. Without the right --format, the command
 * would treat the collection as if it had no numbers.
 */
export async function requireReadable(sequence: Sequence): Promise<void> {
  let example: unknown;
  for await (const rows of new FilteredScan(sequence).rows()) {
    for (const { reading, stored } of rows) {
      if (reading) return;
      if (!isBlank(stored.value)) example ??= stored.value;
    }
  }
  if (example === undefined) return;
  throw new Error(
    `no stored value can be read with these flags, such as ${toJson(sequence, example)}. Give the --format that they have, which audit suggests, or use --models.`,
  );
}
