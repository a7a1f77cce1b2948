/** Stage 2, for a sequence with `settings`: gives each field the sequence as it is for its scope. */
import type { ClientSession } from 'mongoose';
import { scopeFrom } from '../schema/counter-ids';
import { hasSettings, SettingsOfWrite } from '../schema/settings';
import { mapConcurrently } from '../support/batches';
import { inputIn, type NumberedField } from './fields';

export function resolveSettings(
  fields: readonly NumberedField[],
  session: ClientSession | undefined,
  shared = new SettingsOfWrite(),
): Promise<NumberedField[]> {
  // `settings` may use the session, which runs one command at a time.
  return mapConcurrently(fields, session ? 1 : 16, async (field) => {
    if (!hasSettings(field.sequence)) return field;
    const scope = scopeFrom(field.sequence, (input) => inputIn(field, input));
    return {
      ...field,
      sequence: await (field.root.settings ?? shared).get(field.sequence, scope, session),
    };
  });
}
