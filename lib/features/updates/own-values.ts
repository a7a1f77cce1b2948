/** What an update does to the paths of a sequence. */
import type { Output, Sequence } from '../../schema/sequences';
import { isBlank } from '../../sequence/values';
import { copyTree, isPlainObject } from '../../support/data';
import { deleteValueAt, type Segments } from '../../support/paths';
import { withValues } from '../../writes/update-values';
import { UNKNOWN } from '../../writes/upserts/filters';
import { predictWrite } from '../../writes/upserts/insert-plan';
import { survives } from '../../writes/upserts/on-insert';
import { lookUp } from '../../writes/upserts/prediction';
import type { Write } from '../../writes/upserts/write';

export function setsValue({ update, ...write }: Write, { leaf }: Output): boolean {
  const onMatch = isPlainObject(update) ? { ...update, $setOnInsert: {} } : update;
  const after = predictWrite({ ...write, update: onMatch }, {});
  return after !== UNKNOWN && !isBlank(lookUp(after, leaf));
}

/** Whether the update may change what is at this path. */
export function writesPath(write: Write, path: Segments): boolean {
  const { update, replacement } = write;
  if (replacement) return !replacement.carried.includes(path.join('.'));
  if (Array.isArray(update)) return !survives({}, update, path);
  const dotted = `${path.join('.')}.`;
  return Object.entries(update ?? {}).some(([operator, fields]) => {
    const keys =
      operator === '$rename' ? Object.entries(Object(fields)).flat() : Object.keys(Object(fields));
    return (
      operator !== '$setOnInsert' &&
      keys.some((key) => dotted.startsWith(`${key}.`) || String(key).startsWith(dotted))
    );
  });
}

export function withoutValue(write: Write, sequence: Sequence): Write {
  const { update, replacement } = write;
  const outputs = sequence.outputs;
  if (Array.isArray(update))
    return { ...write, update: [...update, { $unset: outputs.map(({ path }) => path) }] };
  if (!replacement) {
    const stripped = withValues(
      update ?? {},
      outputs.map(({ leaf }) => [leaf, undefined]),
      '$set',
      {},
      false,
    );
    return { ...write, update: Object.keys(stripped).length > 0 ? stripped : { $set: {} } };
  }
  const body = copyTree(replacement.body);
  for (const { leaf } of outputs) deleteValueAt(body, leaf);
  return {
    ...write,
    replacement: { body, carried: outputs.map(({ path }) => path).concat(replacement.carried) },
  };
}
