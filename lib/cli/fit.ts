/** Flags have no schema behind them, so what is stored must show that they are the application's. */
import { countersNamed } from '../counter/key';
import { findCounters } from '../counter/store';
import type { Sequence } from '../model/sequence';
import { indexesOf } from '../routines/index-state';
import { nameIn, Survey } from '../routines/survey';
import { areSamePaths } from '../support/paths';
import { isPeriodOf } from '../values/period';
import { isBlank } from '../values/values';
import { toJson } from './extended-json';

const FIX = "Give the flags that equal the schema's options, or use --models.";

/** A forgotten --scope or --reset would make the command work on other counters. */
export async function requireFittingCounters(sequence: Sequence): Promise<void> {
  const { scope, reset } = sequence.definition;
  let [otherScope, otherPeriod]: (string | undefined)[] = [];
  for await (const stored of findCounters(sequence, countersNamed(sequence.name))) {
    const name = nameIn(sequence, stored);
    if (!areSamePaths(Object.keys(name.scope), scope)) otherScope = stored.key;
    else if (isPeriodOf(reset, name.period)) return;
    else otherPeriod = stored.key;
  }
  if (otherPeriod)
    throw new Error(`--reset doesn't fit the stored counters, such as ${otherPeriod}. ${FIX}`);
  const { stale, isBuilt } = await indexesOf(sequence);
  if (isBuilt) return;
  if (otherScope)
    throw new Error(`--scope doesn't fit the stored counters, such as ${otherScope}. ${FIX}`);
  if (stale.length > 0)
    throw new Error(`--scope or --period-field doesn't fit the index ${stale[0]}. ${FIX}`);
}

/** Without the right --format, the command would take the collection for unnumbered. */
export async function requireReadable(sequence: Sequence): Promise<void> {
  let example: unknown;
  for await (const rows of new Survey(sequence).rows()) {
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
