/**
 * A scan is the one way to read a sequence's stored values. Seeding and every report are built on
 * it.
 *
 * `selections.ts` says which documents to read, and `cursor.ts` streams their few relevant paths.
 * `scopes.ts` finds each document's scope and its settings, and `rows.ts` parses the value. This
 * file joins those steps, for the sequence's own model and then for each "sharer", which is the
 * sequence of another model that draws from the same counters.
 */
import { hasSettings, type Sequence } from '../model/sequence';
import { adaptedTo, sharersOf } from '../model/series';
import { isSameValue } from '../values/scope';
import { batchesFrom, highestStages, storedStages, type CursorOptions } from './cursor';
import type { ShownScopes } from './lacking-scope';
import { RowReader, scopeKeysOf, type Row, type Stored } from './rows';
import type { KnownScope, Scopes } from './scopes';
import type { Selection } from './selections';

export interface ScanOptions {
  /** Which documents of each model to read. */
  readonly select: (source: Sequence) => Selection[];
  /**
   * Scopes to try for a document that lacks a scope path. The document gives a row for each of them
   * that its value fits. They are the scopes being seeded, or the one that a report is for.
   * With '{tenant}{seq}', 'A17' may be 17 of 'A' or 7 of 'A1', and a parse finds only one of them.
   */
  readonly assumed?: ShownScopes;
  /** Only the highest numbers matter, so the server may pick them. Rows then have no `_id`. */
  readonly highestOnly?: boolean;
  readonly cursor?: CursorOptions;
}

/**
 * Streams the rows of the wanted scopes in batches. It gives every row of the sequence's own model,
 * but only the readable rows of models that share its series.
 */
export async function* scan(scopes: Scopes, options: ScanOptions): AsyncGenerator<Iterable<Row>> {
  const { sequence } = scopes;
  const variesByScope = hasSettings(sequence);
  for (const sharer of [undefined, ...sharersOf(sequence)]) {
    const source = sharer && !variesByScope ? adaptedTo(sequence, sharer) : (sharer ?? sequence);
    if (!source) continue;
    const model = new ModelScan(scopes, sharer, options);
    const isGrouped = options.highestOnly && !variesByScope && isPlain(source);
    for (const selection of options.select(source)) {
      const stages = isGrouped && !selection.furthestOnly ? highestStages : storedStages;
      const projection = options.highestOnly ? { _id: 0 } : selection.projection;
      const pipeline = stages(source, sequence, { ...selection, projection });
      const onConnection = { ...source, connection: sequence.connection };
      for await (const batch of batchesFrom<Stored>(onConnection, pipeline, options.cursor)) {
        yield await model.rowsOf(batch);
      }
    }
  }
}

/** Whether the values are bare numbers without periods, so that the server can compare them. */
function isPlain({ definition, numberPath }: Sequence): boolean {
  const hasFormat = definition.formatter || definition.template || definition.alsoRead.length > 0;
  return !hasFormat && !definition.reset && !numberPath;
}

/** Turns the documents of one model into rows. */
class ModelScan {
  readonly #readers = new Map<Sequence, RowReader | undefined>();

  constructor(
    private readonly scopes: Scopes,
    private readonly sharer: Sequence | undefined,
    private readonly options: ScanOptions,
  ) {}

  async rowsOf(batch: readonly Stored[]): Promise<Iterable<Row>> {
    const keys = scopeKeysOf(this.scopes.sequence);
    const found = await this.scopes.resolve(batch.map((stored) => keys.map((key) => stored[key])));
    const lacking: [Stored, KnownScope][] = [];
    found.forEach((scope, index) => {
      if (scope.isLacking) lacking.push([batch[index], scope]);
    });
    return this.#rows(batch, found, await this.#rowsOfLacking(lacking));
  }

  /**
   * Makes each row only when it is asked for. A whole batch of rows would live long enough to reach
   * the garbage collector's old generation, and fill it.
   */
  *#rows(
    batch: readonly Stored[],
    scopes: readonly KnownScope[],
    ofLacking: Row[],
  ): Generator<Row> {
    const counts = ({ number }: Row): boolean => !this.sharer || number !== undefined;
    for (let index = 0; index < batch.length; index++) {
      const stored = batch[index];
      const scope = scopes[index];
      const reader = scope.isLacking ? undefined : this.#readerFor(scope.canonical.sequence);
      const row = reader?.rowOf(stored, scope, scope, reader.read(stored, scope));
      if (row && counts(row)) yield row;
    }
    yield* ofLacking.filter(counts);
  }

  /**
   * Makes the rows of documents that lack a scope path. It takes two passes, because the value
   * says which scope the document counts for, and that scope's settings say how to read the value.
   *
   * With '{tenant}-{seq}', the first pass finds the tenant 'north' in `{ no: 'north-7' }`. The
   * settings of 'north' are then loaded, and the second pass makes the row with them. It also makes
   * a row for each `assumed` scope that the value fits, but only one row for 'north'.
   */
  async #rowsOfLacking(lacking: readonly [Stored, KnownScope][]): Promise<Row[]> {
    const firstPass = lacking.map(([stored, own]) => {
      const reader = this.#readerFor(own.canonical.sequence ?? this.scopes.sequence);
      const reading = reader?.read(stored, own);
      return { reader, reading, scope: reader?.countedScope(stored, own, reading) ?? own.values };
    });
    const counted = await this.scopes.resolve(firstPass.map(({ scope }) => scope));
    return lacking.flatMap(([stored, own], index) => {
      const scope = counted[index];
      const reader = this.#readerFor(scope.canonical.sequence);
      const fitting = [...(this.options.assumed?.in(stored.value) ?? [])].flatMap(
        (assumed) => this.#rowIfFitting(stored, own, assumed) ?? [],
      );
      if (!reader || fitting.some((row) => row.scope.canonical === scope.canonical)) return fitting;
      // If the scope that it counts for has other settings, the value is read again with those.
      const first = firstPass[index];
      const reading = reader === first.reader ? first.reading : reader.read(stored, own);
      return [reader.rowOf(stored, own, scope, reading), ...fitting];
    });
  }

  /** Returns a row in the `assumed` scope, if the document and its value fit that scope. */
  #rowIfFitting(stored: Stored, own: KnownScope, assumed: KnownScope): Row | undefined {
    const reader = this.#readerFor(assumed.canonical.sequence);
    const reading = reader?.read(stored, own, assumed);
    if (!reader || !reading) return undefined;
    const counted = reader.countedScope(stored, own, reading, assumed.values);
    return isSameValue(counted, assumed.values)
      ? reader.rowOf(stored, own, assumed, reading)
      : undefined;
  }

  /** Returns the reader for a scope's sequence, or undefined if the scope is not to be read. */
  #readerFor(counted: Sequence | undefined): RowReader | undefined {
    if (!counted) return undefined;
    if (this.#readers.has(counted)) return this.#readers.get(counted);
    const source = this.sharer ? adaptedTo(counted, this.sharer) : counted;
    const reader = source && new RowReader(source, counted);
    this.#readers.set(counted, reader);
    return reader;
  }
}
