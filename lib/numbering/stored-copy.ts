import { outputsOf } from '../schema/sequences';
import { scopeJson } from '../sequence/scope';
import { isBlank } from '../sequence/values';
import { groupBy } from '../support/batches';
import type { Data } from '../support/data';
import { valueAt, type Segments } from '../support/paths';
import { collectFields } from './collect';
import { valueIn, type NumberedField, type RootDocument } from './fields';

/** The stored form of a document that is being edited or replaced. */
export class StoredCopy {
  readonly #twins: Map<string, NumberedField[]>;
  readonly #values: Set<string>;

  constructor(
    { model }: RootDocument,
    readonly data: Data,
  ) {
    const fields = collectFields({ model, data });
    this.#twins = groupBy(fields, identityOf);
    this.#values = new Set(fields.map(valueKeyOf));
  }

  /** The field's stored form: in the subdocument of the same `_id`, or else at the same position. */
  twinOf(field: NumberedField): NumberedField | undefined {
    return this.#twins.get(identityOf(field))?.[0];
  }

  /** The twin's value, if it has one. */
  valueFor(field: NumberedField): unknown {
    const twin = this.twinOf(field);
    return twin && !isBlank(valueIn(twin)) ? valueIn(twin) : undefined;
  }

  /** The twin's value, `numberField` and `periodField`, as far as it has them. */
  outputsFor(field: NumberedField): [leaf: Segments, value: unknown][] {
    const { container } = this.twinOf(field) ?? {};
    return outputsOf(field.sequence)
      .map(({ leaf }): [Segments, unknown] => [leaf, valueAt(container, leaf)])
      .filter(([, value]) => !isBlank(value));
  }

  /** Whether the field's value is stored already, in this or another subdocument. */
  holds(field: NumberedField): boolean {
    return !isBlank(valueIn(field)) && this.#values.has(valueKeyOf(field));
  }
}

export function isInArray({ position }: NumberedField): boolean {
  return /^\d+$/.test(position.at(-1) ?? '');
}

function identityOf(field: NumberedField): string {
  const id = isInArray(field) ? valueAt(field.container, ['_id']) : undefined;
  return scopeJson([field.sequence.path, id ?? field.position]);
}

function valueKeyOf(field: NumberedField): string {
  return scopeJson([field.sequence.path, valueIn(field)]);
}
