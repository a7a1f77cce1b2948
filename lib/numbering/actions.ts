import { sequenceError } from '../errors';
import { isBlank } from '../sequence/values';
import { show } from '../support/rules';
import { assignmentOf } from './assignments';
import { valueIn, type NumberedField } from './fields';

/**
 * `generate`: give the field a number. `keep`: advance the counter past the field's value.
 * `clear`: drop the caller's value. `skip`: do nothing.
 */
export type Action = 'generate' | 'keep' | 'clear' | 'skip';

/** Applies `when` and `explicit`. */
export function actionFor(field: NumberedField): Action {
  const { definition, name, path } = field.sequence;
  const value = valueIn(field);
  if (field.action) return field.action;
  if (field.state === 'stored') return isBlank(value) ? 'skip' : 'keep';
  if (isBlank(value)) return isDue(field) ? 'generate' : 'skip';
  const earlier = assignmentOf(field);
  if (earlier) return earlier.number === undefined ? 'keep' : 'generate';
  if (definition.explicit === 'keep') return 'keep';
  if (definition.explicit === 'overwrite') return isDue(field) ? 'generate' : 'clear';
  throw sequenceError(
    'EXPLICIT_VALUE',
    name,
    `a document brings its own "${path}", ${show(value)}. Leave it out, or set "explicit" to 'keep' or 'overwrite'.`,
  );
}

export function isDue({ sequence, asSaved, document, container }: NumberedField): boolean {
  const { when } = sequence.definition;
  const answer: unknown = !when || when(asSaved ?? document ?? container);
  if (typeof Object(answer).then !== 'function') return Boolean(answer);
  throw sequenceError(
    'INVALID_OPTION',
    sequence.name,
    '"when" returned a promise. Make it return true or false at once.',
  );
}
