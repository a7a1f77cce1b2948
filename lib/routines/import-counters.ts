/**
 * `importCounters()` takes over counters from another tool, or from a list that the application
 * gives.
 *
 * Stored values alone can't tell where a counter was, because the newest documents may have been
 * deleted. An import only raises counters, so it is safe to repeat.
 */
import { raiseCounters } from '../counter/raise';
import { sequenceError } from '../errors';
import { scopeFrom } from '../model/read-paths';
import type { Sequence } from '../model/sequence';
import { inBatches } from '../support/batches';
import { isContainer } from '../support/paths';
import { aBoolean, anything } from '../support/rules';
import { scopeJson, type CounterId } from '../values/scope';
import { furthest, lastCovering } from '../values/steps';
import { wholeNumberIn } from '../values/values';
import { checkArguments } from './arguments';
import { FilteredScan } from './filtered-scan';
import { importEntries } from './import-entries';
import { oldCountersOf, type ImportEntriesOptions, type ImportOptions } from './import-sources';
import { resolveCounterValues } from './list';
import { seedFirst } from './seed';

/** What `importCounters` did. */
export interface ImportResult {
  /** How many counters were taken over. An old tool's duplicates of one counter count once. */
  imported: number;
}

/** Imports from a list if `from` is iterable, and otherwise from the tool that `from` names. */
export async function importCounters(
  sequence: Sequence,
  options: ImportOptions | ImportEntriesOptions,
): Promise<ImportResult> {
  const from = options?.from;
  if (isContainer(from) && (Symbol.iterator in from || Symbol.asyncIterator in from)) {
    checkArguments(sequence, options, { from: anything, dryRun: aBoolean });
    return { imported: await importEntries(sequence, from, options.dryRun) };
  }
  const source = oldCountersOf(sequence, options as ImportOptions);
  if (sequence.definition.reset || sequence.definition.settings) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'an old counter doesn\'t say which period of "reset" or "settings" it is for. Pass the counters themselves, as from: [{ scope, period, last }].',
    );
  }
  const counters = await readAndCheckAll(sequence, source);

  // The stored values are seeded first, because a counter that exists is never seeded
  // automatically.
  if (!options.dryRun) await seedFirst(new FilteredScan(sequence));
  let imported = 0;
  for await (const batch of inBatches(counters)) {
    const values = await resolveCounterValues(sequence, batch, { isReadOnly: options.dryRun });
    if (!options.dryRun) await raiseCounters(values);
    imported += values.length;
  }
  return { imported };
}

/**
 * Reads all of the old tool's counters, and returns the furthest one of each scope. It checks them
 * all, so that a bad one stops the import before anything is written.
 */
async function readAndCheckAll(
  sequence: Sequence,
  { collection, counters }: ReturnType<typeof oldCountersOf>,
): Promise<Iterable<{ id: CounterId; last: bigint }>> {
  const { steps, scope: names } = sequence.definition;
  const refuse = (problem: string): never => {
    throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  };
  const otherScope = `the counters in "${collection}" are not scoped by [${names.join(', ')}]. Give "scope" the paths that the old tool counted by.`;
  const noNumber = `a counter in "${collection}" holds no whole number. Mend it, or check "valueField".`;
  const isScopePath = (path: string): boolean =>
    sequence.scope.some((readPath) => readPath.path === path);
  const found = new Map<string, { id: CounterId; last: bigint }>();
  // A single counter may lack some of the scope paths, but at least one must have them all.
  let mostPaths = 0;
  for await (const { last, scope: given } of counters) {
    if (given === undefined) return refuse(otherScope);
    const oldLast = wholeNumberIn(last);
    if (oldLast === undefined) return refuse(noNumber);
    const number = lastCovering(steps, oldLast);
    const paths = Object.keys(given);
    if (!paths.every(isScopePath)) return refuse(otherScope);
    mostPaths = Math.max(mostPaths, paths.length);
    const id = { scope: scopeFrom(sequence, ({ path }) => given[path]), period: null };
    const key = scopeJson(id.scope);
    found.set(key, { id, last: furthest(steps, number, found.get(key)?.last) });
  }
  if (mostPaths !== names.length) return refuse(otherScope);
  return found.values();
}
