import { collectFields } from '../numbering/collect';
import { rootOf, valueIn, type NumberedField, type RootDocument } from '../numbering/fields';
import { outputsOf } from '../schema/sequences';
import { SettingsOfWrite } from '../schema/settings';
import type { AnyDocument } from '../seams/types';
import type { Data } from '../support/data';
import { valueAt } from '../support/paths';
import { withValues, type PathValue } from './update-values';

/** The save of one document, and what numbering adds to the update that Mongoose builds for it. */
export class Edit {
  readonly root: RootDocument;
  readonly #changed = new Set<object>();

  constructor(document: AnyDocument, settings = new SettingsOfWrite()) {
    this.root = {
      ...rootOf(document),
      settings,
      onAssign: (_path, _value, container) => this.#changed.add(container),
    };
  }

  get hasChanges(): boolean {
    return this.#changed.size > 0;
  }

  /** Mongoose may have built the update before numbering, or left paths out of it. */
  update(original: Data): Data {
    // Hooks may have moved subdocuments since they were numbered, so positions are found anew.
    const values = collectFields(this.root)
      .filter((field) => this.#changed.has(field.container) && valueIn(field) !== undefined)
      .flatMap(({ sequence, position, container }) =>
        outputsOf(sequence).map(({ leaf }): PathValue => [
          [...position, ...leaf],
          valueAt(container, leaf),
        ]),
      )
      .filter(([, value]) => value !== undefined);
    return values.length > 0 ? withValues(original, values, '$set', this.root.data) : original;
  }
}

/** Makes the save of a draft match nothing if someone else has numbered or moved it meanwhile. */
export function guardDrafts(filter: Data, fields: Iterable<NumberedField>): Data {
  const conditions = [...fields].flatMap(({ unless }) => unless ?? []);
  if (conditions.length === 0) return filter;
  return { ...filter, $nor: [filter.$nor ?? [], conditions].flat() };
}
