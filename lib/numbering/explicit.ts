/** `explicit`: what to do with a value that the plugin didn't draw. */
import { sequenceError, type SequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import { definitionsOf } from '../model/definitions';
import { type Sequence } from '../model/sequence';
import { sequenceNameOf } from '../model/sequences';
import { OPTION_TABLE } from '../options/option-table';
import type { Explicit } from '../options/options';
import type { AnyModel } from '../seams/types';
import type { Data } from '../support/data';
import { problemWith, show } from '../support/rules';

/** The `explicit` among a call's options. */
export function explicitIn(model: AnyModel, { explicit }: Data): Explicit | undefined {
  const problem =
    explicit !== undefined && problemWith('explicit', explicit, OPTION_TABLE.explicit);
  if (!problem) return explicit as Explicit | undefined;
  throw sequenceError('INVALID_ARGUMENT', sequenceNameOf(model), problem);
}

export function explicitFor({ definition }: Sequence, context: WriteContext): Explicit {
  return context.explicit ?? definition.explicit;
}

/** For a document that has no number yet. */
export function bringsOwnValue(sequence: Sequence, value: unknown): SequenceError {
  const { name, path, model, definition } = sequence;
  const ifEmbedded = definitionsOf(model.schema).includes(definition)
    ? ''
    : " To embed a copy of another model's document, use a schema without the plugin.";
  return sequenceError(
    'EXPLICIT_VALUE',
    name,
    `a document brings its own "${path}", ${show(value)}, and only the plugin writes a number. Leave it out, ` +
      `or allow it for one call, as in ${model.modelName}.create([data], { explicit: 'keep' }).${ifEmbedded}`,
  );
}

/** For one that has. `problem` says what the write does, and ends without a full stop. */
export function editsNumber({ name, model }: Sequence, problem: string): SequenceError {
  return sequenceError(
    'EXPLICIT_VALUE',
    name,
    `${problem}, and only the plugin writes a number. Nothing was written. Leave it out, or allow it for one call, ` +
      `as in doc.save({ explicit: 'keep' }) or ${model.modelName}.updateOne(filter, update, { explicit: 'keep' }).`,
  );
}
