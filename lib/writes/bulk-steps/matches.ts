import { sequenceError, type SequenceError } from '../../errors';
import { sequenceNameOf } from '../../model/sequences';
import { lacksNumber } from '../../numbering/decide';
import { valueIn, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import type { Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import {
  documentFromFilter,
  looseJson,
  pathsOf,
  plainEqualitiesOf,
  UNKNOWN,
} from '../../syntax/filters';
import { predictedValueAt } from '../../syntax/prediction';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { predictWrite } from '../update-steps/insert-plan';
import type { QueryWrite } from '../update-steps/query-write';
import { findMatches, findMatchingIds } from './look-up';
import { mayChangeMatches, type BulkOperation } from './operations';

/** For each write whose numbers depend on its match: that document, or null. */
export async function readMatches(
  call: DriverCall,
  operations: readonly BulkOperation[],
): Promise<Map<QueryWrite, Data | null>> {
  const needing = operations.flatMap(({ kind, write }) =>
    kind === 'update' && write.needs?.mustReadMatch ? write : [],
  );
  const found = await findMatches(
    call,
    needing.filter(({ many }) => !many),
  );
  return new Map(needing.map((write) => [write, found.get(write) ?? null]));
}

/** Those writes whose match an earlier operation may take away. `operations` are in the server's order. */
export async function writesLosingMatch(
  call: DriverCall,
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): Promise<Set<QueryWrite>> {
  const losing = new Set<QueryWrite>();
  const readersByPaths = new Map<string, Map<string, number[]>>();
  operations.forEach(({ write }, index) => {
    const match = write && matches.get(write);
    if (!match) return;
    const paths = JSON.stringify([...new Set(pathsOf(write.filter))].sort());
    const readers = getOrCreate(readersByPaths, paths, () => new Map());
    getOrCreate(readers, scopeJson(match._id), () => []).push(index);
  });
  const ids = [...matches.values()].flatMap((match) => (match ? [match._id] : []));
  for (const [json, readers] of readersByPaths) {
    const paths = JSON.parse(json);
    const last = [...readers.values()].flat().reduce((a, b) => Math.max(a, b));
    const changers = new Map<QueryWrite, number>();
    operations
      .slice(0, last)
      .forEach((operation, index) => mayChangeMatches(operation, paths) && changers.set(operation.write!, index));
    const reached = await findMatchingIds(
      call,
      [...changers.keys()].filter((write) => !matches.get(write)),
      ids,
    );
    for (const [write, index] of changers) {
      const own = reached.get(write) ?? [matches.get(write)!._id];
      const later = own.flatMap((id) => readers.get(scopeJson(id)) ?? []);
      for (const reader of later) if (reader > index) losing.add(operations[reader].write!);
    }
  }
  return losing;
}

/** For some paths, the values that operations of the batch may have written there. */
class WrittenValues {
  #values?: Map<string, Set<string>>;

  constructor(private readonly paths: readonly string[]) {}

  /** `keepsStored`: where the document shows nothing, a stored value may remain. */
  add(document: unknown, keepsStored: boolean): void {
    this.#values ??= new Map();
    for (const path of this.paths) {
      const value = predictedValueAt(document, path.split('.'));
      const isOpen =
        value === undefined
          ? keepsStored || /^_id$|\./.test(path)
          : value === UNKNOWN || Array.isArray(value);
      getOrCreate(this.#values, path, () => new Set()).add(isOpen ? ANY : looseJson(value));
    }
  }

  mayMatch({ filter }: QueryWrite): boolean {
    const mayHold = ([path, value]: [string, unknown]): boolean =>
      [ANY, looseJson(value)].some((json) => this.#values?.get(path)?.has(json));
    return this.#values !== undefined && [...(plainEqualitiesOf(filter) ?? [])].every(mayHold);
  }
}

const ANY = '';

/**
 * Those writes of `matches` for which an earlier operation may make a match, or an earlier one than
 * was read. `draft`: that match has no number which an object around it could erase.
 */
export function writesGainingMatch(
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): Map<QueryWrite, 'draft' | 'any'> {
  const paths = [...new Set([...matches.keys()].flatMap(({ filter }) => pathsOf(filter)))];
  const [edits, inserts, drafts] = [1, 2, 3].map(() => new WrittenValues(paths));
  const gaining = new Map<QueryWrite, 'draft' | 'any'>();
  for (const operation of matches.size > 0 ? operations : []) {
    const { kind, write } = operation;
    if (kind === 'insert')
      (slotsOf(operation.root).every(isDraft) ? drafts : inserts).add(operation.root.data, false);
    if (!write || kind === 'delete') continue;
    const match = matches.get(write);
    const isUnique = match && plainEqualitiesOf(write.filter)?.has('_id');
    if (match !== undefined && !isUnique) {
      if (edits.mayMatch(write) || (!match && inserts.mayMatch(write))) gaining.set(write, 'any');
      else if (!match && drafts.mayMatch(write)) gaining.set(write, 'draft');
    }
    const after = (): unknown => predictWrite(write, documentFromFilter(write.filter));
    if (mayChangeMatches(operation, paths)) edits.add(after(), !write.replacement);
    else if (write.upsert && !match) inserts.add(after(), false);
  }
  return gaining;
}

function isDraft(slot: Slot): boolean {
  const isNested = slot.sequence.writtenPaths.some(({ path }) => path.includes('.'));
  return !isNested || (isBlank(valueIn(slot)) && !lacksNumber(slot));
}

export function dependsOnEarlier({ model }: DriverCall, cause?: unknown): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    sequenceNameOf(model),
    'an operation of this bulkWrite must keep the numbers of the document that it matches, and an earlier ' +
      'operation may change which document that is. Send those operations in separate calls.',
    cause,
  );
}
