/**
 * Tells which operations of a `bulkWrite` may write a document that another operation's filter
 * matches.
 */
import { groupBy } from '../../support/batches';
import type { Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import { documentFromFilter, looseJson, pathsInFilter } from '../../syntax/filters';
import { holdsUnknown, predictedValueAt, type Prediction } from '../../syntax/prediction';
import { predictWrite } from '../update-steps/insert-plan';
import type { QueryWrite } from '../update-steps/query-write';
import type { BulkOperation } from './operations';

/** A document as one operation leaves it, as far as that can be predicted. */
export interface Written {
  readonly index: number;
  readonly operation: BulkOperation;
  readonly data: Prediction;
  /**
   * If this is true, the operation inserts the document, and `data` is all of it. Otherwise the
   * document is stored, and a path that `data` lacks may have any value.
   */
  readonly isNew: boolean;
}

/** An upsert gives two documents, since it may either update or insert. */
function writtenBy(operation: BulkOperation, index: number): Written[] {
  if (operation.kind === 'insert')
    return [{ index, operation, data: operation.root.data as Data, isNew: true }];
  if (operation.kind !== 'update') return [];
  const data = predictWrite(operation.write, documentFromFilter(operation.write.filter));
  const edit: Written = { index, operation, data, isNew: false };
  return operation.write.upsert ? [edit, { ...edit, isNew: true }] : [edit];
}

/** Finds the documents that a filter may match by its equality conditions, without trying each. */
export class WrittenDocuments {
  /** For each path that was asked about, this groups the documents by their value there. */
  readonly #byPath = new Map<string, Map<string, Written[]>>();

  private readonly all: readonly Written[];

  /** `operations` are in the server's order. */
  constructor(operations: readonly BulkOperation[]) {
    this.all = operations.flatMap(writtenBy);
  }

  /**
   * Gives the documents that fit all of the filter's equality conditions. It ignores the others.
   */
  mayBeMatchedBy({ filter }: QueryWrite): Written[] {
    const fromFilter = documentFromFilter(filter);
    const equalities = pathsInFilter(filter).flatMap((path) => {
      const value = predictedValueAt(fromFilter, path.split('.'));
      return value === undefined || holdsUnknown(value) ? [] : [{ path, key: looseJson(value) }];
    });
    const candidates = equalities.map(({ path, key }) => {
      const byValue = this.#groupedBy(path);
      return [byValue.get(key) ?? [], byValue.get(ANY_VALUE) ?? []];
    });
    // Only the documents that fit the most selective condition are tried on the rest.
    const sizeOf = ([exact, open]: Written[][]): number => exact.length + open.length;
    const [fewest = [this.all]] = candidates.sort((a, b) => sizeOf(a) - sizeOf(b));
    const mayMatch = (document: Written): boolean =>
      equalities.every(({ path, key }) => [key, ANY_VALUE].includes(keyAt(document, path)));
    return fewest.flat().filter(mayMatch);
  }

  #groupedBy(path: string): Map<string, Written[]> {
    return getOrCreate(this.#byPath, path, () =>
      groupBy(this.all, (document) => keyAt(document, path)),
    );
  }
}

/** This stands for a value that isn't known. No value has the empty string as its JSON. */
const ANY_VALUE = '';

function keyAt({ data, isNew }: Written, path: string): string {
  const value = predictedValueAt(data, path.split('.'));
  // A dotted path may lead through an array, and an array matches each of its items.
  const isOpen =
    value === undefined
      ? !isNew || path.includes('.')
      : holdsUnknown(value) || Array.isArray(value);
  return isOpen ? ANY_VALUE : looseJson(value);
}
