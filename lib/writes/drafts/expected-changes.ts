/**
 * Predicts what update queries will do to a stored document, as far as that can be told without the
 * server. `judge-draft.ts` asks `when` about the result.
 */
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import { overlaps, putValueAt, valueAt, type Segments } from '../../support/paths';
import { EditableUpdate, pathsNamedBy } from '../../syntax/editable-update';
import { UNKNOWN } from '../../syntax/filters';
import type { PathValue } from '../../syntax/update-values';
import { scopeJson } from '../../values/scope';
import { isPosition } from '../common/stored-slots';
import type { QueryWrite } from '../update-steps/query-write';

export interface Expected {
  /** The document after the writes. Where the result is not known, it has the stored value. */
  readonly data: Data;
  /**
   * The paths whose result is not known, without array positions. An empty path stands for the
   * whole document.
   */
  readonly unknownPaths: readonly Segments[];
}

/** Gives the prediction for a document that nothing changes. */
export function asStored(data: Data): Expected {
  return { data, unknownPaths: [] };
}

/** Predicts a document that this write, and no other, will change. */
export function afterWrite(write: QueryWrite, stored: Data): Expected {
  if (write.replacement) {
    const data = { ...copyTree(write.replacement.body), _id: stored._id };
    for (const path of write.replacement.carried) {
      const segments = path.split('.');
      putValueAt(data, segments, valueAt(stored, segments));
    }
    return asStored(data);
  }
  const data = copyTree(stored);
  const unknownPaths: Segments[] = [];
  for (const [path, value] of valuesWrittenBy(write)) {
    if (value === UNKNOWN || !leadsThroughObjects(data, path)) unknownPaths.push(path);
    else putValueAt(data, path, copyTree(value));
  }
  return { data, unknownPaths: withoutPositions(unknownPaths) };
}

/**
 * What any of several writes may put at each path. It is not known which of them a document will
 * meet.
 */
export class PossibleValues {
  readonly #byPath = new Map<string, { path: Segments; values: Map<string, unknown> }>();

  constructor(writes: readonly QueryWrite[]) {
    for (const [path, value] of writes.flatMap(valuesWrittenBy)) {
      const [plainPath] = withoutPositions([path]);
      const entry = getOrCreate(this.#byPath, plainPath.join('.'), () => ({
        path: plainPath,
        values: new Map(),
      }));
      // A write to one element, such as `lines.0.paid`, doesn't tell what the whole array will hold.
      const result = plainPath.length === path.length ? value : UNKNOWN;
      entry.values.set(jsonOf(result), result);
    }
  }

  /** Lists the paths that the writes name, except those that they all set to the stored value. */
  pathsThatMayChange(stored: Data): Segments[] {
    return [...this.#byPath.values()]
      .filter(({ path, values }) => values.size > 1 || !values.has(jsonOf(valueAt(stored, path))))
      .map(({ path }) => path);
  }

  /** Lists the values that the writes give this path, except those that the server computes. */
  constantsAt(path: Segments): unknown[] {
    const values = this.#byPath.get(path.join('.'))?.values.values() ?? [];
    return [...values].filter((value) => value !== UNKNOWN);
  }
}

/** Whether the writes may leave another value at one of these paths than `data` has. */
export function mayDiffer({ unknownPaths }: Expected, paths: readonly Segments[]): boolean {
  const isName = (segment: string): boolean => !isPosition(segment);
  return paths.some((path) =>
    unknownPaths.some((unknown) => overlaps(path.filter(isName), unknown)),
  );
}

/**
 * Gives each path that the write names, with its new value. That is undefined for an unset, and
 * `UNKNOWN` if the server computes it. The empty path stands for the whole document.
 */
function valuesWrittenBy({ update, replacement }: QueryWrite): PathValue[] {
  if (replacement || !update) return [[[], UNKNOWN]];
  const { changes, reshapes } = new EditableUpdate(update);
  if (reshapes) return [[[], UNKNOWN]];
  const { $pull = {}, $pullAll = {}, $pop = {} } = update as Data;
  const shortened = pathsNamedBy({ $pull, $pullAll, $pop });
  return [
    ...changes.map(({ path, kind, value }): PathValue => {
      if (kind === 'unset') return [path, undefined];
      return [path, kind === 'set' ? (value ?? null) : UNKNOWN];
    }),
    ...shortened.map((path): PathValue => [path.split('.'), UNKNOWN]),
  ];
}

function leadsThroughObjects(data: Data, path: Segments): boolean {
  return path.every((_, depth) => {
    const around = valueAt(data, path.slice(0, depth));
    return around === undefined || isPlainObject(around);
  });
}

/** `lines.$.paid` may be in any line, so it stands for `lines.paid`. Gives each such path once. */
function withoutPositions(paths: readonly Segments[]): Segments[] {
  const names = paths.map((path) => path.filter((segment) => !isPosition(segment)));
  return [...new Map(names.map((path) => [path.join('.'), path])).values()];
}

function jsonOf(value: unknown): string {
  return value === undefined ? 'missing' : scopeJson(value);
}
