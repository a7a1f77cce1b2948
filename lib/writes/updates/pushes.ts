/** With `updates: true`, the subdocuments that `$push` adds are numbered. */
import { sequenceError } from '../../errors';
import { fieldsOf } from '../../numbering/collect';
import type { NumberedField } from '../../numbering/fields';
import { sequencesOfFamily, type Sequence } from '../../schema/sequences';
import { untyped, type AnyModel } from '../../seams/types';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { setValueAt, valueAt } from '../../support/paths';
import { UNKNOWN } from '../upserts/filters';
import { lookUp, predict } from '../upserts/prediction';
import type { Write } from '../upserts/write';

/** One key of `$push` whose items hold a sequence's field. */
interface Push {
  readonly sequence: Sequence;
  readonly key: string;
  /** The key without array positions. */
  readonly path: string[];
  readonly items: unknown[];
}

export function pushesOf(model: AnyModel, update: Write['update']): Push[] {
  if (!isPlainObject(update) || !update.$push) return [];
  return Object.entries(Object(update.$push)).flatMap(([key, operand]) => {
    const path = key.split('.').filter((segment) => !/^(\d+|\$.*)$/.test(segment));
    const sequences = sequencesOfFamily(model).filter(
      (one) => one.definition.updates && one.path.startsWith(`${path.join('.')}.`),
    );
    const items: unknown[] = untyped(operand)?.$each ?? [operand];
    // Discriminators repeat their base's sequences.
    return [...new Map(sequences.toReversed().map((one) => [one.path, one])).values()].map(
      (sequence) => ({ sequence, key, path, items }),
    );
  });
}

/** One number can't go into several documents or arrays. */
export function refusePushes(
  model: AnyModel,
  { update }: Write,
  where: string,
  applies: (push: Push) => boolean = () => true,
): void {
  const push = pushesOf(model, update).find(applies);
  if (!push) return;
  throw sequenceError(
    'UNSUPPORTED',
    push.sequence.name,
    `a $push ${where} can't give each new subdocument its own number. Send one updateOne() for each array.`,
  );
}

/** The fields of the pushed items. Numbering them changes `update`, which must be a copy. */
export function pushedFields(model: AnyModel, write: Write, match: Data): NumberedField[] {
  refusePushes(model, write, 'with $[]', ({ key }) => key.includes('$['));
  const pushes = pushesOf(model, write.update);
  const after = pushes.length > 0 && predict(match, { ...write.update, $setOnInsert: {} });
  return pushes.flatMap(({ sequence, path, items }) => {
    const data = { _id: match._id };
    setValueAt(data, path, items);
    return fieldsOf({ model, data }, [sequence]).map((field): NumberedField => ({
      ...field,
      readInput(input) {
        const value = input.inRoot
          ? lookUp(after, input.segments)
          : valueAt(field.container, input.segments);
        if (value !== UNKNOWN) return value;
        throw sequenceError(
          'UNSUPPORTED',
          sequence.name,
          `this update computes "${input.path}", which the new subdocuments count by. Change it with $set, or in another call.`,
        );
      },
    }));
  });
}

/** For an upsert that inserts: the pushed items are all that their arrays hold. */
export function addPushedItems(model: AnyModel, { update }: Write, inserted: Data): void {
  for (const { key, items } of pushesOf(model, update))
    setValueAt(inserted, key.split('.'), copyTree(items));
}
