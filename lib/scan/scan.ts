/** The one way to read a sequence's stored values. Seeding and every report fold over its rows. */
import { hasSettings, type Sequence } from '../model/sequence';
import { adaptedTo, sharersOf } from '../model/series';
import { isSameValue } from '../values/scope';
import { batchesFrom, highestStages, storedStages, type CursorOptions } from './cursor';
import type { ShownScopes } from './lacking-scope';
import { Reader, scopeKeysOf, type Row, type Stored } from './rows';
import type { KnownScope, Scopes } from './scopes';
import type { Selection } from './selections';

export interface ScanOptions {
  /** Which documents of each model to read. */
  readonly select: (source: Sequence) => Selection[];
  /** A value of a document that lacks a scope path gives a row for each of these that it fits. */
  readonly assumed?: ShownScopes;
  /** Only the highest numbers matter, so the server may pick them. Rows then have no `_id`. */
  readonly highestOnly?: boolean;
  readonly cursor?: CursorOptions;
}

/** The rows of the wanted scopes: all of the sequence's own, and the readable ones of models that share its series. */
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
      for await (const batch of batchesFrom<Stored>(onConnection, pipeline, options.cursor))
        yield await model.rowsOf(batch);
    }
  }
}

function isPlain({ definition, numberPath }: Sequence): boolean {
  const hasFormat = definition.formatter || definition.template || definition.alsoRead.length > 0;
  return !hasFormat && !definition.reset && !numberPath;
}

/** Turns the documents of one model into rows. */
class ModelScan {
  readonly #readers = new Map<Sequence, Reader | undefined>();

  constructor(
    private readonly scopes: Scopes,
    private readonly sharer: Sequence | undefined,
    private readonly options: ScanOptions,
  ) {}

  async rowsOf(batch: readonly Stored[]): Promise<Iterable<Row>> {
    const keys = scopeKeysOf(this.scopes.sequence);
    const found = await this.scopes.resolve(batch.map((stored) => keys.map((key) => stored[key])));
    const lacking: [Stored, KnownScope][] = [];
    found.forEach((scope, index) => scope.isLacking && lacking.push([batch[index], scope]));
    return this.#rows(batch, found, await this.#rowsOfLacking(lacking));
  }

  /** Each row is made as it is asked for. A batch of them would live long enough to fill the old heap. */
  *#rows(
    batch: readonly Stored[],
    scopes: readonly KnownScope[],
    ofLacking: Row[],
  ): Generator<Row> {
    const counts = ({ number }: Row): boolean => !this.sharer || number !== undefined;
    for (let index = 0; index < batch.length; index++) {
      const [stored, scope] = [batch[index], scopes[index]];
      const reader = scope.isLacking ? undefined : this.#readerFor(scope.canonical.sequence);
      const row = reader?.rowOf(stored, scope, scope, reader.read(stored, scope));
      if (row && counts(row)) yield row;
    }
    yield* ofLacking.filter(counts);
  }

  async #rowsOfLacking(lacking: readonly [Stored, KnownScope][]): Promise<Row[]> {
    const first = lacking.map(([stored, own]) => {
      const reader = this.#readerFor(own.canonical.sequence ?? this.scopes.sequence);
      const reading = reader?.read(stored, own);
      return { reader, reading, scope: reader?.countedScope(stored, own, reading) ?? own.values };
    });
    const counted = await this.scopes.resolve(first.map(({ scope }) => scope));
    return lacking.flatMap(([stored, own], index) => {
      const scope = counted[index];
      const reader = this.#readerFor(scope.canonical.sequence);
      const fitting = [...(this.options.assumed?.in(stored.value) ?? [])].flatMap(
        (assumed) => this.#rowIfFitting(stored, own, assumed) ?? [],
      );
      if (!reader || fitting.some((row) => row.scope.canonical === scope.canonical)) return fitting;
      // The scope that it counts for may have other settings.
      const reading =
        reader === first[index].reader ? first[index].reading : reader.read(stored, own);
      return [reader.rowOf(stored, own, scope, reading), ...fitting];
    });
  }

  #rowIfFitting(stored: Stored, own: KnownScope, assumed: KnownScope): Row | undefined {
    const reader = this.#readerFor(assumed.canonical.sequence);
    const reading = reader?.read(stored, own, assumed);
    if (!reader || !reading) return undefined;
    const counted = reader.countedScope(stored, own, reading, assumed.values);
    return isSameValue(counted, assumed.values)
      ? reader.rowOf(stored, own, assumed, reading)
      : undefined;
  }

  #readerFor(counted: Sequence | undefined): Reader | undefined {
    if (!counted || this.#readers.has(counted)) return counted && this.#readers.get(counted);
    const source = this.sharer ? adaptedTo(counted, this.sharer) : counted;
    return this.#readers.set(counted, source && new Reader(source, counted)).get(counted);
  }
}
